//! Reads a 3D Gaussian Splatting scene from a PLY file.

use std::io::{BufRead, BufReader};
use std::{fmt, fs::File, path::Path};

use anyhow::{Context, Result, bail, ensure};
use glam::Vec4;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_ply::{ElementDef, PlyReader, RowVisitor};

use super::model::Model;
use super::renderer::Splat;

/// The properties that every splat has. The file has the logit of the opacity, and the logarithms of the scales.
const REQUIRED: [&str; 14] = [
    "x", "y", "z", "opacity", "rot_0", "rot_1", "rot_2", "rot_3", "scale_0", "scale_1", "scale_2", "f_dc_0", "f_dc_1",
    "f_dc_2",
];

/// Reads a file, and shows the progress on a terminal.
pub fn open(path: &Path) -> Result<Model> {
    let read_file = || {
        let file = File::open(path)?;
        let style = ProgressStyle::with_template("Loading {wide_bar} {bytes}/{total_bytes}")?;
        let progress = ProgressBar::new(file.metadata()?.len()).with_style(style).with_finish(ProgressFinish::AndClear);
        read(BufReader::with_capacity(1 << 20, progress.wrap_read(file)))
    };
    read_file().with_context(|| format!("cannot load {} as a Gaussian splat scene", path.display()))
}

pub fn read(mut bytes: impl BufRead) -> Result<Model> {
    // The parser needs a newline after the last number of a text file. The file's third word is its format.
    let is_text =
        bytes.fill_buf()?.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).nth(2) == Some(b"ascii");
    let ending: &[u8] = if is_text { b"\n" } else { b"" };
    let mut ply = &mut PlyReader::from_reader(bytes.chain(ending)).context("it has no valid PLY header")?;
    let vertices = ply.header().get_element("vertex").context("it has no element `vertex`")?.clone();
    let (required, rest) = find_columns(&vertices)?;
    ensure!(vertices.count > 0, "it has no splats");
    while ply.current_element().is_some_and(|element| element.name != "vertex") {
        ply.next_value_seed(&mut RowVisitor::new(|_: Row<IgnoredAny>| {}))?;
    }

    let higher = rest.len() / 3;
    let mut model = Model { splats: Vec::new(), harmonics: vec![Vec::new(); 1 + higher] };
    let outcome = ply.next_value_seed(&mut RowVisitor::new(|Row::<f32>(row)| {
        let [x, y, z, logit, real, i, j, k, scale_x, scale_y, scale_z, red, green, blue] = required.map(|at| row[at]);
        model.splats.push(Splat {
            position: [x, y, z],
            opacity: 1.0 / (1.0 + (-logit).exp()),
            rotation: Vec4::new(i, j, k, real).normalize_or(Vec4::W).into(),
            scale: [scale_x, scale_y, scale_z].map(f32::exp),
            ..Default::default()
        });
        model.harmonics[0].push([red, green, blue]);
        // The file has all of a splat's red coefficients, then the green ones, and then the blue ones.
        for (index, harmonic) in model.harmonics[1..].iter_mut().enumerate() {
            harmonic.push([0, 1, 2].map(|channel| row[rest[channel * higher + index]]));
        }
    }));
    let (read, count) = (model.splats.len(), vertices.count);
    outcome.with_context(|| format!("only {read} of its {count} splats can be read"))?;
    ensure!(read == count, "it ends after {read} of its {count} splats");
    Ok(model)
}

/// Returns the positions in a row of the required properties, and of the coefficients `f_rest_0`, `f_rest_1` and so on.
fn find_columns(vertices: &ElementDef) -> Result<([usize; REQUIRED.len()], Vec<usize>)> {
    let names = Vec::from_iter(vertices.properties.iter().map(|property| property.name.as_str()));
    if names.contains(&"packed_position") {
        bail!("it is compressed, and has `packed_position` in place of x, y and z; export it uncompressed");
    }
    // A scene of any degree has three coefficients for each harmonic but the first.
    let present = names.iter().filter(|name| name.starts_with("f_rest_")).count();
    let whole = (1..).map(|side| 3 * (side * side - 1)).find(|&count| count >= present).unwrap_or(present);
    let wanted = REQUIRED.map(String::from).into_iter().chain((0..whole).map(|index| format!("f_rest_{index}")));

    let (mut columns, mut missing) = (Vec::new(), Vec::new());
    for name in wanted {
        match names.iter().position(|own| *own == name) {
            Some(column) => columns.push(column),
            None => missing.push(name),
        }
    }
    ensure!(missing.is_empty(), "its vertices lack the properties {}", missing.join(", "));
    let rest = columns.split_off(REQUIRED.len());
    Ok((columns[..].try_into()?, rest))
}

/// The values of an element's row, in the order of its properties.
struct Row<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Row<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(64)))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Row<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a row of properties")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut properties: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, value)) = properties.next_entry()? {
            self.0.push(value);
        }
        Ok(self)
    }
}
