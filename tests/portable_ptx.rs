//! The checked-in PTX is portable, and was made from the kernels as they are now. With an nvcc, a build only warns.

use std::{fs, path::Path};

use sha2::{Digest, Sha256};

#[test]
fn the_portable_ptx_matches_its_source() {
    let packages = ["", "dev-kernels", "examples", "examples/demo", "examples/egui_viewer"];
    let own = [("", "kernels/show"), ("", "kernels/algorithms")];
    for (package, folder) in packages.map(|package| (package, "kernels")).into_iter().chain(own) {
        let package = Path::new(env!("CARGO_MANIFEST_DIR")).join(package);
        let entries = fs::read_dir(package.join(folder)).unwrap().map(|entry| entry.unwrap().path());
        let sources: Vec<_> = entries.filter(|path| path.extension().is_some_and(|it| it == "cu")).collect();
        assert!(!sources.is_empty());
        for source in sources {
            let ptx = source.with_file_name("portable").join(source.file_name().unwrap()).with_extension("ptx");
            let ptx = fs::read_to_string(ptx).unwrap_or_default();
            assert!(ptx.contains(".version 8.1\n.target sm_50"), "run scripts/portable-ptx for {source:?}");
            let stamps =
                ptx.lines().map_while(|line| line.strip_prefix("// cugl-build ")?.split_once(": ")?.1.split_once(' '));
            let files: Vec<_> = stamps.filter(|(_, name)| !name.starts_with('(')).collect();
            assert!(files.iter().any(|(_, name)| source.ends_with(name)), "{source:?} is not among {files:?}");
            for (hash, name) in files {
                let now = format!("{:x}", Sha256::digest(fs::read(package.join(name)).unwrap()));
                assert_eq!(hash, now, "run scripts/portable-ptx, as {name} has changed");
            }
        }
    }
}
