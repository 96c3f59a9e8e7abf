//! Browses the slices of a volume in which two waves interfere. This example shows how to take input from a `Viewer`.
//!
//! The wheel and the arrow keys step through the slices, and Ctrl with the wheel zooms. A left or a right click moves
//! one wave's source to that point of the slice.

use std::{thread, time::Duration};

use cugl::viewer::{Button, Event};
use cugl::{Auto, Backend, Format, Headless, ReadWrite, Viewer};
use glium::texture::Texture3d;

cugl::include_kernels!("slices");

const SIDE: u32 = 128;

fn main() -> cugl::Result<()> {
    let device = Auto::new(&Headless::new()?)?;
    let kernels = Kernels::load(&device)?;
    let mut viewer = Viewer::open("slices")?;
    viewer.set_wheel_zooms(false);

    let mut volume = device.texture::<Texture3d>(Format::R32F, (SIDE, SIDE, SIDE))?;
    let mut mapped = volume.map(ReadWrite)?;
    let mut depth = 64.0;
    let mut sources = [[44.0, 64.0, 64.0], [84.0, 64.0, 64.0]];
    let mut computed_for = None;
    loop {
        if computed_for != Some(sources) {
            computed_for = Some(sources);
            kernels.interfere([SIDE; 3], &mut mapped.view(), sources[0], sources[1])?;
        }
        if !viewer.show(&mapped.view().layer(depth as u32)?, [SIDE as usize; 2])? {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(16));
        for event in viewer.events() {
            match event {
                Event::Wheel(notches) => depth += notches as f32,
                Event::Key(key) if key == "ArrowUp" => depth += 1.0,
                Event::Key(key) if key == "ArrowDown" => depth -= 1.0,
                Event::Click { at: [x, y], button } => {
                    let point = [x as f32, y as f32, depth.floor()];
                    println!("A source is now at {point:?}.");
                    sources[usize::from(button == Button::Right)] = point;
                }
                _ => {}
            }
            depth = depth.clamp(0.0, SIDE as f32 - 1.0);
        }
    }
}
