//! A thread that scans a range of hills, tile by tile.

use std::sync::mpsc::{Receiver, sync_channel};

use crate::sight::Point;

/// The tiles in a row across the flight's path, each a unit square.
pub const ACROSS: u32 = 10;

/// Ridges from ever finer waves that are turned against each other.
fn height(mut x: f32, mut z: f32) -> f32 {
    let (mut height, mut weight) = (0.0, 0.55);
    for _ in 0..5 {
        height += weight * (1.0 - (0.7 * x + (0.5 * z).sin()).sin().abs()) * (0.6 + 0.4 * (0.8 * z).cos());
        (x, z, weight) = (1.6 * x - 1.2 * z + 1.0, 1.2 * x + 1.6 * z, 0.45 * weight);
    }
    height
}

/// Tiles of `side` lines of `side` points, for as long as they are taken. It keeps a row ahead.
pub fn start(side: u32) -> Receiver<Vec<Point>> {
    let (sender, tiles) = sync_channel(ACROSS as usize);
    let point = move |tile: u32, index: u32| {
        let x = (tile % ACROSS) as f32 - ACROSS as f32 / 2.0 + (index % side) as f32 / side as f32;
        let z = (tile / ACROSS) as f32 + ((index / side) as f32 + fastrand::f32()) / side as f32;
        let y = height(x, z);
        Point { position: [x, y, z], intensity: (0.45 + 35.0 * (y - height(x - 0.01, z))).clamp(0.05, 1.0) }
    };
    std::thread::spawn(move || {
        (0..).try_for_each(|tile| sender.send((0..side * side).map(|index| point(tile, index)).collect()))
    });
    tiles
}
