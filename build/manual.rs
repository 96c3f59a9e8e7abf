//! Prepares the README and the pages under `docs` for rustdoc, which has neither their files nor their pictures.

use std::{fs, io, path::Path};

const PAGES: [&str; 8] =
    ["architecture", "bindings", "contributing", "cpu", "from-cuda-c", "guide", "performance", "troubleshooting"];

/// Writes `README.md`, each page, and `manual.rs` with a module for each page into `out`.
pub fn write(out: &Path) -> io::Result<()> {
    let convert = |source: &str, name: &str| {
        println!("cargo::rerun-if-changed={source}");
        fs::write(out.join(name), without_pictures(&with_item_links(fs::read_to_string(source)?)))
    };
    convert("README.md", "README.md")?;
    let mut modules = String::new();
    for page in PAGES {
        convert(&format!("docs/{page}.md"), &format!("{page}.md"))?;
        modules += &format!("#[doc = include_str!(\"{page}.md\")]\npub mod {} {{}}\n", page.replace('-', "_"));
    }
    fs::write(out.join("manual.rs"), modules)
}

fn with_item_links(text: String) -> String {
    let text = text.replace("](docs/", "](").replace("](../README.md", "](crate");
    PAGES.iter().fold(text, |text, page| {
        text.replace(&format!("]({page}.md"), &format!("](crate::manual::{}", page.replace('-', "_")))
    })
}

fn without_pictures(text: &str) -> String {
    let mut parts = text.split("![");
    let first = parts.next().unwrap_or_default().to_owned();
    // `vec![` starts no picture.
    parts.fold(first, |text, part| match after_picture(part) {
        Some(rest) => text + rest,
        None => text + "![" + part,
    })
}

fn after_picture(part: &str) -> Option<&str> {
    Some(part.split_once(']')?.1.strip_prefix("(images/")?.split_once(')')?.1)
}
