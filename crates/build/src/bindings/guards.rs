//! Decides which kernels get a safe method, by trying the guards that cugl will add when it loads them.

use std::collections::BTreeMap;

use cugl_ptx::description::symbol::Symbol;
use cugl_ptx::description::{Description, Role, Type};
use cugl_ptx::guard::{Guarded, Parameter};

/// A kernel that cannot be guarded as it is.
pub struct Refusal {
    pub reason: String,
    /// Whether it can be guarded if the pointers in its structs come from lent views.
    pub accepts_lent_views: bool,
}

/// The kernels that cannot be guarded, by their signatures.
pub type Refusals = BTreeMap<String, Refusal>;

fn parameter(ty: &Type) -> Parameter {
    // An alignment or a geometry changes which checks are needed, but not whether they can be made.
    match *ty {
        Type::Pointer { .. } | Type::Slice { .. } => Parameter::Memory { align: 1 },
        Type::List { .. } => Parameter::List { align: 1 },
        Type::Image { is_texture, .. } => Parameter::Image { is_texture, geometry: None },
        _ => Parameter::Value,
    }
}

/// Tries every kernel of the user's, in the PTX and in the fallback that an older driver would load.
pub fn refusals(text: &str, description: &Description) -> Result<Refusals, cugl_ptx::Error> {
    let mut refusals = Refusals::new();
    for text in [Some(text), cugl_nvcc::fallback::extract(text).as_deref()].into_iter().flatten() {
        let ptx = cugl_ptx::read(text)?;
        for entry in &ptx.entries {
            let signature = Symbol::new(entry.name).signature();
            let item = description.items.iter().find(|item| item.signature == signature && item.place.is_some());
            let Some(Role::Kernel(types)) = item.map(|item| &item.role) else { continue };
            let refuse = |parameters: Vec<Parameter>| {
                let follows_pointers = description.reaches_pointer(types, &parameters, &ptx, entry);
                Guarded::new(&ptx, entry, &parameters, follows_pointers).err()
            };
            let Some(refusal) = refuse(types.iter().map(|(_, ty)| parameter(ty)).collect()) else { continue };
            let lent = types.iter().map(|(name, ty)| match description.pointer_members(name, ty) {
                members if members.is_empty() => parameter(ty),
                members => Parameter::Struct(members),
            });
            let accepts_lent_views = refuse(lent.collect()).is_none();
            let first = || Refusal { reason: refusal.describe(text), accepts_lent_views };
            refusals.entry(signature).or_insert_with(first).accepts_lent_views &= accepts_lent_views;
        }
    }
    Ok(refusals)
}
