//! Generates the `Kernels` struct for a file's kernels and variables, as an invocation of `cugl::kernels!`.

use cugl_ptx::description::number::{Number, Scalar, Shape};
use cugl_ptx::description::symbol::Symbol;
use cugl_ptx::description::{Item, Role, Type};

use super::docs;
use super::guards::Refusals;
use super::names::{self, Candidates};
use super::types::{Types, scalar_type};

/// The functions that `kernels!` defines on every struct, whose names a kernel therefore cannot have.
const RESERVED_METHODS: [&str; 4] = ["check", "load", "load_unguarded", "compile"];

/// `kernels!` recurses once for each parameter, and rustc's default recursion limit is 128.
const MAX_PARAMETERS: usize = 100;

/// Returns the code that defines `Kernels`. `file` is the name that `include_ptx!` takes.
pub fn kernels(file: &str, types: &Types, refusals: &Refusals) -> String {
    let description = types.description;
    let items: Vec<_> = description.items.iter().filter(|item| item.place.is_some()).collect();
    let symbols: Vec<_> = items.iter().map(|item| Symbol::from_signature(&item.signature)).collect();
    let candidates = symbols.iter().map(|symbol| Candidates::for_item(symbol, &symbols, description.data_model));
    let names = names::choose(candidates.collect(), &RESERVED_METHODS);

    let taken = Vec::from_iter(names.iter().map(String::as_str));

    let mut declarations = Vec::new();
    let mut stubs = String::new();
    for ((item, symbol), name) in items.iter().zip(&symbols).zip(&names) {
        let is_overloaded = symbols.iter().filter(|other| other.name == symbol.name).count() > 1;
        let cpp_name = if is_overloaded { &item.signature } else { &symbol.name };
        let alias = if name.trim_start_matches("r#") == cpp_name { String::new() } else { format!(" = {cpp_name:?}") };
        let mut docs = docs::doc_comment(item.place.as_ref(), &item.signature, "        ");
        let refusal = refusals.get(&item.signature);
        let lending_name = names::identifier(&format!("{}_with_views", name.trim_start_matches("r#")), &taken);
        if refusal.is_some_and(|refusal| refusal.accepts_lent_views)
            && let Ok(signature) = signature(types, item, true)
        {
            declarations.push(format!("{docs}        safe fn {lending_name}{signature} = {cpp_name:?};\n"));
            docs += &format!("        ///\n        /// `{lending_name}` launches this kernel safely.\n");
        }
        let keyword = match (&item.role, refusal) {
            (Role::Kernel(_), None) => "safe fn",
            (Role::Kernel(_), Some(refusal)) => {
                let why = docs::escape(&format!("This kernel cannot have guards, because {}.", refusal.reason));
                docs += &format!("        ///\n        /// {why}\n");
                "fn"
            }
            _ => "static",
        };
        match signature(types, item, false) {
            Ok(signature) => declarations.push(format!("{docs}        {keyword} {name}{signature}{alias};\n")),
            Err(reason) => stubs += &uncallable_stub(name, item, &reason),
        }
    }
    let source = docs::escape(&format!("{file}.cu"));
    let declarations = declarations.join("\n");
    format!(
        "
::cugl::kernels! {{
    /// The kernels and variables of {source}. Each has a method that launches the kernel or accesses the variable.
    #[allow(dead_code)]
    pub struct Kernels from {file:?} {{
{declarations}    }}
}}
{stubs}"
    )
}

/// Returns what follows an item's name in `kernels!`, or the reason why the item cannot be bound. With `lends`, each
/// struct that has pointers is a `Lent`.
fn signature(types: &Types, item: &Item, lends: bool) -> Result<String, String> {
    if let Some(reason) = types.description.refusal(item) {
        return Err(reason);
    }
    match &item.role {
        Role::Variable(ty) => {
            let rust_type = match ty {
                Type::Array(element, _) => types.rust_type(element).map(|element| format!("[{element}]")),
                _ => types.rust_type(ty),
            };
            let rust_type = rust_type.ok_or_else(|| no_rust_type(types, "it", ty))?;
            Ok(format!(": {rust_type}"))
        }
        Role::Unknown(_) => Err("nvcc does not describe an unused `__grid_constant__` parameter".into()),
        Role::Kernel(_) if super::takes_lambda(item) => Err("it takes a lambda, which only C++ can make".into()),
        Role::Kernel(parameters) if parameters.len() > MAX_PARAMETERS => {
            Err(format!("it has over {MAX_PARAMETERS} parameters; put some in a struct"))
        }
        Role::Kernel(parameters) => parameter_list(types, parameters, lends),
    }
}

fn no_rust_type(types: &Types, subject: &str, ty: &Type) -> String {
    format!("{subject} is `{}`, which Rust has no type for", types.description.name(ty))
}

fn parameter_list(types: &Types, parameters: &[(String, Type)], lends: bool) -> Result<String, String> {
    let candidates = (1..).zip(parameters).map(|(position, (name, _))| match name.as_str() {
        "" => Candidates::single(&format!("parameter{position}")),
        name => Candidates::single(name),
    });
    let names = names::choose(candidates.collect(), &types.reserved_parameter_names());

    let mut list = Vec::new();
    for (name, (_, ty)) in names.iter().zip(parameters) {
        let rust_type = parameter_type(types, ty).ok_or_else(|| no_rust_type(types, &format!("`{name}`"), ty))?;
        let is_lent = lends && !types.description.pointer_members(name, ty).is_empty();
        list.push(if is_lent { format!("{name}: Lent<{rust_type}>") } else { format!("{name}: {rust_type}") });
    }
    let one_line = list.join(", ");
    if one_line.len() < 80 {
        return Ok(format!("({one_line})"));
    }
    let lines: String = list.iter().map(|parameter| format!("            {parameter},\n")).collect();
    Ok(format!("(\n{lines}        )"))
}

/// Returns a parameter's type as `kernels!` spells it, or `None` if Rust has no such type.
fn parameter_type(types: &Types, ty: &Type) -> Option<String> {
    let borrow = |writes: &bool| if *writes { "&mut " } else { "&" };
    Some(match ty {
        Type::Number(Scalar::Bool) => "bool".into(),
        Type::Pointer { to, writes } => {
            format!("Option<*{} {}>", if *writes { "mut" } else { "const" }, types.pointee(to))
        }
        Type::Slice { of, writes } => format!("{}[{}]", borrow(writes), types.rust_type(of)?),
        Type::List { of, writes } => format!("{}List<{}>", borrow(writes), types.rust_type(of)?),
        Type::Image { is_texture, writes, shape, texel, .. } => {
            let arguments = match (texel.and_then(texel_type), shape) {
                (Some(texel), Some(Shape::Flat)) => format!("<{texel}>"),
                (Some(texel), Some(shape)) => format!("<{texel}, {shape:?}>"),
                _ => String::new(),
            };
            format!("{}{}{arguments}", borrow(writes), if *is_texture { "Texture" } else { "Surface" })
        }
        _ => types.rust_type(ty)?,
    })
}

/// Returns the Rust type of a texel, or `None` if no image format has such texels.
fn texel_type(Number { scalar, lanes }: Number) -> Option<String> {
    if scalar.bytes() > 4 || matches!(scalar, Scalar::Bool | Scalar::BrainFloat) {
        return None;
    }
    let channel = scalar_type(scalar)?;
    match lanes {
        1 => Some(channel),
        2 | 4 => Some(format!("[{channel}; {lanes}]")),
        _ => None,
    }
}

/// Returns a method for an item that cannot be bound. Calling it is a compile error that gives the reason.
///
/// The method's bound is never satisfied. It mentions a lifetime, so rustc checks it only where the method is called.
fn uncallable_stub(name: &str, item: &Item, reason: &str) -> String {
    // A kernel's method takes the launch size before the kernel's own parameters.
    let parameter_count = match &item.role {
        Role::Kernel(parameters) => 1 + parameters.len(),
        Role::Unknown(count) => 1 + count,
        Role::Variable(_) => 0,
    };
    let parameters = ", _: impl ::std::marker::Sized".repeat(parameter_count);
    let message = format!("`{}` cannot be called from Rust: {reason}", item.signature);
    let docs = docs::escape(&message);
    // The attribute takes a format string.
    let message = message.replace('{', "{{").replace('}', "}}");
    format!(
        "
const _: () = {{
    #[diagnostic::on_unimplemented(message = {message:?})]
    pub trait Callable {{}}

    #[allow(dead_code, non_snake_case, clippy::all)]
    impl Kernels {{
        /// {docs}
        pub fn {name}<'a>(&'a self{parameters}) -> ::cugl::Result<()>
        where
            &'a Self: Callable,
        {{
            ::std::unreachable!()
        }}
    }}
}};
"
    )
}
