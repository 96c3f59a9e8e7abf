//! Compares a Rust type with the C++ one in a description.

use std::any::TypeId;

use super::fields::{Parts, RustType};
use super::members::Bits;
use cugl_ptx::description::number::Scalar;
use cugl_ptx::description::{Body, Definition, Description, Field, Type};

/// The error says where they differ, and is empty if they have nothing in common.
type Agreement = Result<(), String>;

/// Structs are followed this deep, through their fields and pointers.
const MAX_DEPTH: usize = 200;

/// The places of those of `names` that are Rust's `name`, or else would be but for their case and underscores.
pub(super) fn namesakes<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Vec<usize> {
    let name = name.trim_start_matches("r#");
    let bare = |name: &str| name.replace('_', "").to_lowercase();
    let places = |is_same: &dyn Fn(&str) -> bool| {
        Vec::from_iter(names.clone().enumerate().filter(|(_, it)| is_same(it)).map(|(place, _)| place))
    };
    Some(places(&|it| it == name)).filter(|all| !all.is_empty()).unwrap_or_else(|| places(&|it| bare(it) == bare(name)))
}

/// The smallest part of `ours` that has all these bytes, and their offset in it. `whole` prefers a struct of just that size.
fn narrow(ours: RustType, offset: usize, bytes: usize, whole: bool) -> (RustType, usize) {
    let part = match ours.parts {
        Parts::Array(element) => Some(element()).filter(|it| it.bytes > 0).map(|it| (it, offset % it.bytes)),
        Parts::Struct(fields) => {
            let within = |(_, start, field): (_, usize, RustType)| Some((field, offset.checked_sub(start)?));
            fields().into_iter().filter_map(within).find(|(field, offset)| offset + bytes <= field.bytes)
        }
        _ => None,
    };
    let is_whole = |it: RustType| whole && it.bytes == bytes && matches!(it.parts, Parts::Struct(_));
    let part = part.filter(|(part, offset)| offset + bytes <= part.bytes);
    let part = part.map(|(part, offset)| narrow(part, offset, bytes, whole));
    part.filter(|&(part, _)| is_whole(part) || !is_whole(ours)).unwrap_or((ours, offset))
}

pub(super) struct Comparison<'a> {
    description: &'a Description,
    /// The pairs that have been compared, or are being.
    seen: Vec<(usize, TypeId)>,
    /// The C++ struct, and its fields down to the one that is being compared.
    path: Vec<&'a str>,
}

impl<'a> Comparison<'a> {
    pub fn new(description: &'a Description) -> Self {
        Self { description, seen: Vec::new(), path: Vec::new() }
    }

    fn definition(&self, of: &Type) -> Option<&'a Definition> {
        if let &Type::Defined(index) = of { Some(&self.description.definitions[index]) } else { None }
    }

    /// For a value, or for what is pointed to.
    pub fn whole(&mut self, ours: RustType, theirs: &'a Type) -> Agreement {
        let (bytes, definition) = (self.description.bytes(theirs), self.definition(theirs));
        if let &Type::Defined(index) = theirs {
            if self.seen.contains(&(index, ours.id)) {
                return Ok(());
            }
            self.seen.push((index, ours.id));
        }
        let is_struct = matches!(ours.parts, Parts::Struct(_) | Parts::Unknown);
        match definition {
            _ if bytes == 0 => return Ok(()),
            _ if bytes != ours.bytes => return Err(format!("{} bytes against {bytes}", ours.bytes)),
            Some(Definition { align, place: Some(_), body: Body::Struct(_), .. })
                if is_struct && ours.align < *align =>
            {
                return Err(format!("aligned to {} bytes against {align}, so it needs `align({align})`", ours.align));
            }
            _ => {}
        }
        let name = definition.filter(|it| matches!(it.body, Body::Struct(_)) && self.path.is_empty());
        self.within(name.map(|it| &*it.name), |this| this.part(ours, 0, theirs))
    }

    fn within(&mut self, name: Option<&'a str>, compare: impl FnOnce(&mut Self) -> Agreement) -> Agreement {
        let depth = self.path.len();
        if depth > MAX_DEPTH {
            return Ok(());
        }
        self.path.extend(name);
        let outcome = compare(self);
        self.path.truncate(depth);
        outcome
    }

    /// `theirs` is at `offset` in `outer`.
    fn part(&mut self, outer: RustType, offset: usize, theirs: &'a Type) -> Agreement {
        let (bytes, definition) = (self.description.bytes(theirs), self.definition(theirs));
        let is_record = matches!(definition, Some(Definition { body: Body::Struct(_), .. }));
        let (ours, offset) = narrow(outer, offset, bytes, is_record);
        let is_exact = ours.bytes == bytes;
        let is_integer = matches!(ours.parts, Parts::Number(Scalar::Signed(_) | Scalar::Unsigned(_)));
        let agree = match (theirs, definition.map(|it| &it.body), ours.parts) {
            _ if bytes == 0 => true,
            (Type::Bits(_), ..) | (_, Some(Body::Opaque), _) | (.., Parts::Block) => true,
            (_, Some(Body::Struct(fields)), parts) => match (definition.and_then(|it| it.place.as_ref()), parts) {
                // Rust's side has been narrowed to the innermost struct of this size, so C++'s is too.
                (_, Parts::Struct(_)) if self.is_wrapper(fields, bytes) => return self.fields(ours, offset, fields),
                (_, Parts::Struct(own)) if is_exact => return self.record(ours, &own(), fields),
                (None, _) => true,
                (Some(_), Parts::Unknown) if fields.len() > 1 => false,
                (Some(_), _) => return self.fields(ours, offset, fields),
            },
            (Type::Array(of, count), ..) => {
                let step = self.description.bytes(of);
                let is_alike =
                    matches!(ours.parts, Parts::Array(element) if element().bytes == step) && offset % step == 0;
                return match ours.parts {
                    Parts::Unknown if is_exact && !self.is_own_struct(of) => Ok(()),
                    _ => (0..if is_alike { 1 } else { *count })
                        .try_for_each(|index| self.part(ours, offset + index * step, of)),
                };
            }
            // A struct that names no fields may stand for a vector of its size, as a vertex does for a `float4`.
            (.., Parts::Unknown) => is_exact,
            (_, Some(Body::Numbers(of)), _) => return self.part(ours, offset, of),
            _ if !is_exact => false,
            (_, Some(Body::Enum(_, values)), Parts::Enum(own)) => return self.values(own, values),
            (Type::Pointer { to, .. }, _, Parts::Pointer(own)) => return self.whole(own(), to),
            (Type::Pointer { .. } | Type::Char, ..) | (_, Some(Body::Enum(..)), _) => is_integer,
            (Type::Size, _, Parts::Number(own)) => own == Scalar::Unsigned(8),
            (&Type::Number(scalar), _, Parts::Number(own)) => {
                own == scalar || (scalar, own) == (Scalar::Bool, Scalar::Unsigned(1))
            }
            _ => false,
        };
        let (path, theirs) = (self.path.join("."), self.description.name(theirs));
        match ours.parts {
            _ if agree => Ok(()),
            Parts::Unknown => {
                let name =
                    ours.name.rsplit("::").next().unwrap_or_default().trim_end_matches(|c| "]; 0123456789".contains(c));
                Err(format!("`{}` does not name its fields, so add `cugl::fields!({name}, …)`", ours.name))
            }
            _ if self.path.is_empty() => Err(String::new()),
            Parts::Struct(_) | Parts::Array(_) => Err(format!(
                "`{path}` has `{theirs}` at byte {offset} of `{}`, which has no such field there",
                ours.name
            )),
            _ => Err(format!("`{path}` has `{theirs}` where Rust has `{}`", ours.name)),
        }
    }

    /// Whether a struct of this size holds nothing but another of the user's structs.
    fn is_wrapper(&self, fields: &[Field], bytes: usize) -> bool {
        matches!(fields, [only] if self.is_own_struct(&only.of) && self.description.bytes(&only.of) == bytes)
    }

    fn is_own_struct(&self, of: &Type) -> bool {
        match of {
            Type::Array(of, _) => self.is_own_struct(of),
            _ => matches!(self.definition(of), Some(Definition { place: Some(_), body: Body::Struct(_), .. })),
        }
    }

    fn fields(&mut self, ours: RustType, offset: usize, theirs: &'a [Field]) -> Agreement {
        theirs.iter().try_for_each(|it| self.within(Some(&it.name), |this| this.part(ours, offset + it.offset, &it.of)))
    }

    /// Two structs of one size, which both name their fields.
    fn record(&mut self, ours: RustType, own: &[(&str, usize, RustType)], theirs: &'a [Field]) -> Agreement {
        let path = self.path.join(".");
        for &(name, offset, _) in own {
            let namesakes = namesakes(name, theirs.iter().map(|it| &*it.name));
            if !namesakes.is_empty() && namesakes.iter().all(|&place| theirs[place].offset != offset) {
                let theirs = theirs[namesakes[0]].offset;
                return Err(format!(
                    "field `{name}` of `{path}` is at byte {offset} in Rust, and at byte {theirs} in C++"
                ));
            }
        }
        self.bit_fields(ours, theirs)?;
        self.fields(ours, 0, theirs)?;
        let is_used = |offset: usize, field: RustType| {
            theirs
                .iter()
                .any(|it| it.offset < offset + field.bytes && offset < it.offset + self.description.bytes(&it.of))
        };
        match own.iter().find(|&&(_, offset, field)| field.bytes > 0 && !is_used(offset, field)) {
            Some((name, ..)) => Err(format!("`{path}` has only padding where Rust has the field `{name}`")),
            None => Ok(()),
        }
    }

    fn bit_fields(&self, ours: RustType, theirs: &[Field]) -> Agreement {
        let theirs = Vec::from_iter(theirs.iter().flat_map(|field| &field.bit_fields));
        // A description of revision 0 lists none.
        if self.description.revision == 0 {
            return Ok(());
        }
        for &(name, Bits { start, width }) in ours.bit_fields {
            let namesakes = namesakes(name, theirs.iter().map(|it| &*it.name));
            let is_there = |index: usize| theirs[index].start == start && theirs[index].width == width;
            let agree = match namesakes.is_empty() {
                true => (0..theirs.len()).any(is_there),
                false => namesakes.into_iter().any(is_there),
            };
            if !agree {
                let path = self.path.join(".");
                return Err(format!(
                    "bit-field `{name}` of `{path}` has {width} bits from bit {start} in Rust, and not in C++"
                ));
            }
        }
        Ok(())
    }

    fn values(&self, own: &[(&str, i128)], theirs: &[(String, String)]) -> Agreement {
        own.iter().try_for_each(|&(name, value)| {
            let values =
                Vec::from_iter(namesakes(name, theirs.iter().map(|it| &*it.0)).into_iter().map(|at| &theirs[at].1));
            match values.first().filter(|_| !values.contains(&&value.to_string())) {
                Some(theirs) => Err(format!("`{name}` is {value} in Rust, and {theirs} in C++")),
                None => Ok(()),
            }
        })
    }
}

/// Whether memory of any of these types may hold a pointer.
pub(super) fn has_pointer<'a>(description: &Description, mut types: impl Iterator<Item = &'a Type>) -> bool {
    let mut has = Vec::<bool>::new();
    fn look(of: &Type, has: &[bool]) -> bool {
        match of {
            Type::Array(of, _) => look(of, has),
            Type::Defined(index) => has[*index],
            _ => matches!(of, Type::Pointer { .. }),
        }
    }
    // A definition holds only earlier ones.
    for definition in &description.definitions {
        has.push(match &definition.body {
            Body::Struct(fields) => fields.iter().any(|it| look(&it.of, &has)),
            body => *body == Body::Opaque && definition.align >= 8,
        });
    }
    types.any(|of| look(of, &has))
}
