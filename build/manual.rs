//! Converts the README and the pages under `docs` for rustdoc, which shows them as the crate's front page and as the
//! modules of `cugl::manual`.
//!
//! rustdoc has neither the Markdown files nor their pictures, so links between pages become links to those modules, and
//! pictures are removed.

use std::{fs, io, path::Path};

/// The pages under `docs`, without `.md`.
const PAGES: [&str; 10] = [
    "architecture",
    "bindings",
    "contributing",
    "cpu",
    "from-cuda-c",
    "guide",
    "performance",
    "safety",
    "troubleshooting",
    "tutorial",
];

/// Writes the converted README and pages into `out`, along with `manual.rs`, which declares a module for each page.
pub fn write(out: &Path) -> io::Result<()> {
    convert("README.md", &out.join("README.md"))?;
    let mut modules = String::new();
    for page in PAGES {
        convert(&format!("docs/{page}.md"), &out.join(format!("{page}.md")))?;
        modules += &format!("#[doc = include_str!(\"{page}.md\")]\npub mod {} {{}}\n", module_name(page));
    }
    fs::write(out.join("manual.rs"), modules)
}

fn convert(source: &str, target: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed={source}");
    let text = fs::read_to_string(source)?;
    fs::write(target, without_pictures(&with_item_links(&text)))
}

fn module_name(page: &str) -> String {
    page.replace('-', "_")
}

/// Turns links to Markdown files into intra-doc links. It also makes the README's pictures start with `images/`, as
/// those of the other pages do.
fn with_item_links(text: &str) -> String {
    let mut text = text.replace("](docs/", "](").replace("](../README.md", "](crate");
    for page in PAGES {
        text = text.replace(&format!("]({page}.md"), &format!("](crate::manual::{}", module_name(page)));
    }
    text
}

/// Removes each `![description](images/file)`.
fn without_pictures(text: &str) -> String {
    let mut parts = text.split("![");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match after_picture(part) {
            Some(rest) => kept += rest,
            // This `![` does not start a picture. It may be part of `vec![`.
            None => kept += &format!("![{part}"),
        }
    }
    kept
}

/// If `part` starts with `description](images/file)`, returns the text after that.
fn after_picture(part: &str) -> Option<&str> {
    let (_description, rest) = part.split_once(']')?;
    let (_file, rest) = rest.strip_prefix("(images/")?.split_once(')')?;
    Some(rest)
}
