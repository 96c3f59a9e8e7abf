//! Each layer of the library imports only from those that `src/lib.rs` lists before it.

use std::{fs, path::Path};

fn code_of(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_of(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path.with_extension("rs")).unwrap();
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

#[test]
fn imports_point_down() {
    let name = |line: &'static str| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';');
    let paragraphs = include_str!("../src/lib.rs").split("\n\n").filter(|text| !text.contains("cfg(all(test"));
    let layers: Vec<Vec<_>> = paragraphs.map(|text| text.lines().filter_map(name).collect()).collect();
    assert!(layers.concat().len() > 16, "{layers:?}");
    for (index, layer) in layers.iter().enumerate() {
        // Within a layer, too, a module imports only from those before it.
        for (place, module) in layer.iter().enumerate() {
            let code = code_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
            for above in layer[place + 1..].iter().chain(layers[index + 1..].iter().flatten()) {
                assert!(!code.contains(&format!("crate::{above}::")), "{module} imports from {above}");
            }
        }
    }
}
