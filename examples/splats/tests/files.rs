//! Checks the reading of PLY files, as different tools write them.

use crate::splats::model::Model;
use crate::splats::ply::read;
use crate::splats::renderer::Splat;

/// The properties of a scene with `rest` further coefficients, each with a value of its own.
fn properties(rest: usize) -> Vec<(String, f32)> {
    let names = "x y z opacity rot_0 rot_1 rot_2 rot_3 scale_0 scale_1 scale_2 f_dc_0 f_dc_1 f_dc_2";
    let values = [1.0, 2.0, 3.0, 0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0, 1.0, 0.25, 0.5, 0.75];
    let rest = (0..rest).map(|index| (format!("f_rest_{index}"), 100.0 + index as f32));
    names.split(' ').map(String::from).zip(values).chain(rest).chain([("nx".into(), 9.0)]).collect()
}

/// A file with two equal splats, after the elements in `before`, which have no rows.
fn file(format: &str, number: &str, before: &str, properties: &[(String, f32)]) -> Vec<u8> {
    let header: String = properties.iter().map(|(name, _)| format!("property {number} {name}\n")).collect();
    let value = |&(_, value): &(String, f32)| match (format, number) {
        ("ascii", _) => format!("{value} ").into_bytes(),
        ("binary_big_endian", _) => value.to_be_bytes().into(),
        (_, "double") => f64::from(value).to_le_bytes().into(),
        _ => value.to_le_bytes().into(),
    };
    let mut row = Vec::from_iter(properties.iter().flat_map(value));
    row.extend((format == "ascii").then_some(b'\n'));
    [format!("ply\nformat {format} 1.0\n{before}element vertex 2\n{header}end_header\n").into(), row.repeat(2)].concat()
}

fn plain(properties: &[(String, f32)]) -> Vec<u8> {
    file("binary_little_endian", "float", "", properties)
}

#[test]
fn every_degree_order_and_encoding_gives_the_same_splats() {
    for degree in 0..=4 {
        let higher = (degree + 1) * (degree + 1) - 1;
        let mut properties = properties(3 * higher);
        fastrand::Rng::with_seed(degree as u64).shuffle(&mut properties);
        let ascii = file("ascii", "float", "comment made by a test\n", &properties);
        let files = [
            plain(&properties),
            file("binary_big_endian", "float32", "element camera 0\nproperty int id\n", &properties),
            file("binary_little_endian", "double", "", &properties),
            String::from_utf8_lossy(&ascii).replace('\n', "\r\n").into(),
            ascii.trim_ascii_end().into(),
            ascii,
        ];
        for bytes in files {
            let Model { splats, harmonics } = read(&bytes[..]).unwrap();
            let [_, Splat { position, opacity, rotation, scale, .. }] = splats[..] else { panic!("{splats:?}") };
            assert_eq!((position, opacity, rotation), ([1.0, 2.0, 3.0], 0.5, [0.0, 1.0, 0.0, 0.0]));
            assert_eq!(scale, [1.0, 1.0, 1f32.exp()]);
            let rest = (0..higher).map(|index| [0, 1, 2].map(|channel| (100 + channel * higher + index) as f32));
            assert!(harmonics.iter().map(|all| all[1]).eq([[0.25, 0.5, 0.75]].into_iter().chain(rest)));
        }
    }
}

#[test]
fn a_file_that_is_no_scene_is_told_what_it_lacks() {
    let whole = plain(&properties(9));
    let ascii = file("ascii", "float", "", &properties(0));
    let huge = String::from_utf8_lossy(&ascii).replace("vertex 2", "vertex 99999999999999");
    let cases: [(&[u8], &str); 8] = [
        (b"solid cube\n", "no valid PLY header"),
        (b"ply\nformat ascii 1.0\nelement face 0\nend_header\n", "no element `vertex`"),
        (&plain(&properties(0)[..3]), "lack the properties opacity, rot_0"),
        (&plain(&properties(8)), "lack the properties f_rest_8"),
        (&plain(&[("packed_position".into(), 0.0)]), "compressed"),
        (&whole[..whole.len() - 1], "1 of its 2 splats"),
        (huge.as_bytes(), "2 of its 99999999999999 splats"),
        (&huge.replace("99999999999999", "0").into_bytes(), "no splats"),
    ];
    for (bytes, expected) in cases {
        let message = read(bytes).err().expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}
