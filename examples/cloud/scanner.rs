//! A thread that stands in for a laser scanner: it generates points on a range of hills, one tile at a time.

use std::sync::mpsc::{Receiver, sync_channel};

use crate::kernels::Point;

/// The number of tiles in a row across the flight path. Each tile is a unit square.
pub const TILES_PER_ROW: u32 = 10;

/// The height of the terrain: five octaves of ridged waves, each rotated against the one before.
fn height(mut x: f32, mut z: f32) -> f32 {
    let mut height = 0.0;
    let mut weight = 0.55;
    for _ in 0..5 {
        height += weight * (1.0 - (0.7 * x + (0.5 * z).sin()).sin().abs()) * (0.6 + 0.4 * (0.8 * z).cos());
        (x, z) = (1.6 * x - 1.2 * z + 1.0, 1.2 * x + 1.6 * z);
        weight *= 0.45;
    }
    height
}

/// Starts a thread that sends tiles of `side` by `side` points until the receiver is dropped. The thread stays one row
/// of tiles ahead of the receiver.
pub fn start(side: u32) -> Receiver<Vec<Point>> {
    let (sender, tiles) = sync_channel(TILES_PER_ROW as usize);
    let point = move |tile: u32, index: u32| {
        let x = (tile % TILES_PER_ROW) as f32 - TILES_PER_ROW as f32 / 2.0 + (index % side) as f32 / side as f32;
        let z = (tile / TILES_PER_ROW) as f32 + ((index / side) as f32 + fastrand::f32()) / side as f32;
        let y = height(x, z);
        Point { position: [x, y, z], intensity: (0.45 + 35.0 * (y - height(x - 0.01, z))).clamp(0.05, 1.0) }
    };
    std::thread::spawn(move || {
        for tile in 0.. {
            let points = (0..side * side).map(|index| point(tile, index)).collect();
            if sender.send(points).is_err() {
                break;
            }
        }
    });
    tiles
}
