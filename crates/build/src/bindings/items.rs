//! A file's kernels and variables, as a use of `kernels!`.

use super::docs;
use super::names::{self, Candidate};
use super::types::{Types, scalar};
use cugl_ptx::description::number::{Number, Scalar, Shape};
use cugl_ptx::description::symbol::Symbol;
use cugl_ptx::description::{Item, Role, Type};

/// The functions that `kernels!` gives every struct.
const FUNCTIONS: [&str; 3] = ["check", "load", "compile"];

/// `kernels!` takes a step for each, and rustc allows 128.
const MAX_PARAMETERS: usize = 100;

/// `None` if no format has such texels.
fn texel(Number { scalar: of, lanes }: Number) -> Option<String> {
    let name = scalar(of).filter(|_| of.bytes() <= 4 && !matches!(of, Scalar::Bool | Scalar::BrainFloat))?;
    match lanes {
        1 => Some(name),
        2 | 4 => Some(format!("[{name}; {lanes}]")),
        _ => None,
    }
}

fn parameter(types: &Types, of: &Type) -> Option<String> {
    let borrow = |writes: &bool| if *writes { "&mut " } else { "&" };
    Some(match of {
        Type::Number(Scalar::Bool) => "bool".into(),
        Type::Pointer { to, writes } => {
            format!("Option<*{} {}>", if *writes { "mut" } else { "const" }, types.pointee(to))
        }
        Type::Slice { of, writes } => format!("{}[{}]", borrow(writes), types.spell(of)?),
        Type::List { of, writes } => format!("{}List<{}>", borrow(writes), types.spell(of)?),
        Type::Image { is_texture, writes, shape, texel: of, .. } => {
            let arguments = match (of.and_then(texel), shape) {
                (Some(texel), Some(Shape::Flat)) => format!("<{texel}>"),
                (Some(texel), Some(shape)) => format!("<{texel}, {shape:?}>"),
                _ => String::new(),
            };
            format!("{}{}{arguments}", borrow(writes), if *is_texture { "Texture" } else { "Surface" })
        }
        _ => types.spell(of)?,
    })
}

/// What follows the name in `kernels!`, or why there is nothing.
fn declaration(types: &Types, item: &Item) -> Result<String, String> {
    if let Some(why) = types.description.refusal(item) {
        return Err(why);
    }
    let unlike =
        |what: &str, of: &Type| format!("{what} is `{}`, which Rust has no type for", types.description.name(of));
    let parameters = match &item.role {
        Role::Variable(whole @ Type::Array(of, _)) => {
            return types.spell(of).map(|of| format!(": [{of}]")).ok_or_else(|| unlike("it", whole));
        }
        Role::Variable(of) => return types.spell(of).map(|of| format!(": {of}")).ok_or_else(|| unlike("it", of)),
        Role::Unknown(_) => return Err("nvcc describes no `__grid_constant__` parameter that is unused".into()),
        _ if super::takes_lambda(item) => return Err("it takes a lambda, which only C++ can make".into()),
        Role::Kernel(all) if all.len() > MAX_PARAMETERS => {
            return Err(format!("it has over {MAX_PARAMETERS} parameters; put some in a struct"));
        }
        Role::Kernel(all) => all,
    };
    let candidate = |(place, (name, _)): (usize, &(String, _))| match &**name {
        "" => Candidate::plain(&format!("parameter{place}")),
        name => Candidate::plain(name),
    };
    let names = names::choose((1..).zip(parameters).map(candidate).collect(), &types.unusable_for_parameters());
    let one = |(name, (_, of)): (&String, &(String, Type))| {
        parameter(types, of).map(|spelt| format!("{name}: {spelt}")).ok_or_else(|| unlike(&format!("`{name}`"), of))
    };
    let all = names.iter().zip(parameters).map(one).collect::<Result<Vec<_>, _>>()?;
    Ok(match all.join(", ") {
        line if line.len() < 80 => format!("({line})"),
        _ => format!("(\n{}        )", all.iter().map(|it| format!("            {it},\n")).collect::<String>()),
    })
}

/// A method whose use is an error that gives the reason.
fn unbound(name: &str, item: &Item, why: &str) -> String {
    let count = match &item.role {
        Role::Kernel(parameters) => 1 + parameters.len(),
        Role::Unknown(count) => 1 + count,
        Role::Variable(_) => 0,
    };
    let message = format!("`{}` cannot be called from Rust: {why}", item.signature);
    format!(
        "
const _: () = {{
    #[diagnostic::on_unimplemented(message = {:?})]
    pub trait Callable {{}}

    #[allow(dead_code, non_snake_case, clippy::all)]
    impl Kernels {{
        /// {}
        pub fn {name}<'a>(&'a self{}) -> ::cugl::Result<()>
        where
            &'a Self: Callable,
        {{
            ::std::unreachable!()
        }}
    }}
}};
",
        message.replace('{', "{{").replace('}', "}}"),
        docs::escaped(&message),
        ", _: impl ::std::marker::Sized".repeat(count),
    )
}

/// `file` is the name that `include_ptx!` takes.
pub fn kernels(file: &str, types: &Types) -> String {
    let items = Vec::from_iter(types.description.items.iter().filter(|item| item.place.is_some()));
    let symbols = Vec::from_iter(items.iter().map(|item| Symbol::of_signature(&item.signature)));
    let candidates = symbols.iter().map(|symbol| Candidate::of_item(symbol, &symbols, types.description.data_model));
    let names = names::choose(candidates.collect(), &FUNCTIONS);
    let (mut bound, mut others) = (Vec::new(), String::new());
    for ((item, symbol), name) in items.iter().zip(&symbols).zip(&names) {
        let is_overloaded = symbols.iter().filter(|other| other.name == symbol.name).count() > 1;
        let in_cpp = if is_overloaded { &item.signature } else { &symbol.name };
        let alias = if name.trim_start_matches("r#") == in_cpp { String::new() } else { format!(" = {in_cpp:?}") };
        let keyword = if let Role::Kernel(_) = item.role { "fn" } else { "static" };
        let docs = docs::of(item.place.as_ref(), &item.signature, "        ");
        match declaration(types, item) {
            Ok(rest) => bound.push(format!("{docs}        {keyword} {name}{rest}{alias};\n")),
            Err(why) => others += &unbound(name, item, &why),
        }
    }
    let (about, bound) = (docs::escaped(&format!("{file}.cu")), bound.join("\n"));
    format!(
        "
::cugl::kernels! {{
    /// The kernels and variables of {about}.
    #[allow(dead_code)]
    pub struct Kernels from {file:?} {{
{bound}    }}
}}
{others}"
    )
}
