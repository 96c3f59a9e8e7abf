//! A flight over a terrain scan of up to ten million points, which a thread streams in tile by tile.
//!
//! This example shows `Pool`, which keeps many arrays in one GL buffer. Each tile is one array of the pool, and the
//! oldest tiles are removed as new ones arrive. A kernel culls the tiles and writes indirect draw commands, so one map
//! and one draw call serve all of them. The point under the cursor is read back without waiting for the GPU.

mod kernels;
mod scanner;

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use common::glow::{self, Glow};
use common::{Gl, Scene};
use cugl::{ArrayId, Auto, Backend, DeviceArray, Pool, ReadOnly, ReadWrite, Shared, Transfer};
use glium::index::{DrawCommandsNoIndicesBuffer, PrimitiveType};
use glium::{Surface, VertexBuffer, framebuffer::SimpleFrameBuffer, uniform};
use kernels::{Camera, Chunk, Kernels, Point, Views};
use scanner::TILES_PER_ROW;

/// The pool holds 15 rows of tiles. On a GPU, a tile has 65,536 points.
const MAX_TILES: usize = 15 * TILES_PER_ROW as usize;
const ROWS_PER_SECOND: f32 = 0.8;

struct Cloud {
    pool: Pool<VertexBuffer<Point>>,
    /// Each tile's array in the pool and its centre, with the oldest tile first.
    tiles: VecDeque<(ArrayId, [f32; 3])>,
    /// Receives new tiles from the scanner's thread.
    scan: Receiver<Vec<Point>>,
    tiles_received: u32,
    /// The number of points along each side of a tile.
    side: u32,
    /// One indirect draw command for each tile.
    draws: Shared<DrawCommandsNoIndicesBuffer>,
    /// Each tile's bounding sphere and its range in the pool, for the culling kernel.
    chunks: DeviceArray<Chunk>,
    /// Scratch memory of the search for the point under the cursor.
    nearest: DeviceArray<u64>,
    /// The result of that search, on the device.
    found: DeviceArray<Point>,
    /// A copy of `found` to the host that may still be in progress.
    picking: Option<Transfer<Point>>,
    /// The position and intensity of the point under the cursor. The intensity is negative if there is no such point.
    picked: [f32; 4],
    cursor: [f32; 2],
    /// How far the camera has flown, in rows of tiles.
    flown: f32,
    device: Auto,
    kernels: Kernels,
    glow: Glow,
}

impl Cloud {
    /// Adds a tile to the pool. If the pool has `MAX_TILES` already, the oldest tile is removed first.
    fn add(&mut self, points: &[Point]) -> Result<()> {
        if self.tiles.len() == MAX_TILES
            && let Some((oldest, _)) = self.tiles.pop_front()
        {
            self.pool.remove(oldest)?;
        }
        let [x, _, z] = points[0].position;
        self.tiles.push_back((self.pool.insert(points)?, [x + 0.5, 0.5, z + 0.5]));
        self.tiles_received += 1;
        Ok(())
    }
}

impl Scene for Cloud {
    const NAME: &str = "cloud";
    const FRAMES: u64 = 10;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        let side = if device.cuda().is_some() { 256 } else { 48 };
        let mut cloud = Self {
            pool: Pool::new(device.vertex_buffer(0)?),
            tiles: VecDeque::new(),
            scan: scanner::start(side),
            tiles_received: 0,
            side,
            draws: device.share(DrawCommandsNoIndicesBuffer::empty(gl, MAX_TILES)?)?,
            chunks: device.array(MAX_TILES)?,
            nearest: device.array(1)?,
            found: device.array(1)?,
            picking: None,
            picked: [-1.0; 4],
            cursor: [0.0; 2],
            flown: 0.0,
            device: device.clone(),
            kernels: Kernels::load(device)?,
            glow: Glow::new(gl, include_str!("point.vert"))?,
        };
        // OpenGL only reads the points, so a backend that works on a copy need not fetch them again at each map.
        cloud.pool.set_gl_writes(false);
        for _ in 0..MAX_TILES {
            let points = cloud.scan.recv()?;
            cloud.add(&points)?;
        }
        Ok(cloud)
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.flown += ROWS_PER_SECOND * seconds;
        let tiles_wanted = MAX_TILES + (self.flown * TILES_PER_ROW as f32) as usize;
        while (self.tiles_received as usize) < tiles_wanted
            && let Ok(points) = self.scan.try_recv()
        {
            self.add(&points)?;
        }
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let (width, height) = target.get_dimensions();
        let zoom = [2.2 * height as f32 / width as f32, 2.2];
        let camera = Camera { eye: [0.0, 2.2, self.flown], pitch: [0.906, 0.423], zoom, ..Default::default() };

        // Take the result of an earlier frame's pick if it has arrived. `poll` does not wait.
        if let Some(transfer) = &self.picking
            && let Some(&[Point { position: [x, y, z], intensity }]) = transfer.poll()?
        {
            self.picked = [x, y, z, intensity];
            self.picking = None;
        }

        // The pool may move its arrays, so their ranges are uploaded again for each frame.
        let mut table = Vec::with_capacity(self.tiles.len());
        for &(id, centre) in &self.tiles {
            let range = self.pool.range(id)?;
            table.push(Chunk { centre, radius: 1.0, first: range.start as u32, count: range.len() as u32 });
        }
        self.chunks.view().queue_write(&table)?;

        let mut mapped = self.device.map((self.pool.with(ReadOnly), self.draws.with(ReadWrite)))?;
        let (points, draws) = mapped.view();
        let views = Views {
            points: points.whole()?,
            chunks: self.chunks.view(),
            draws,
            nearest: self.nearest.view(),
            picked: self.found.view(),
        };
        self.kernels.cull_and_pick(views, camera, self.cursor, self.side * self.side)?;
        if self.picking.is_none() {
            self.picking = Some(self.found.view().queue_read()?);
        }
        mapped.unmap()?;

        let gain = 5e5 * glow::gain(target) / (self.side * self.side) as f32;
        let uniforms = uniform! { eye: camera.eye, pitch: camera.pitch, zoom: zoom, picked: self.picked, gain: gain };
        let draws = self.draws.gl().with_primitive_type(PrimitiveType::Points);
        self.glow.draw_indexed(target, self.pool.gl(), draws, 3.0, &uniforms)
    }

    fn status(&self) -> String {
        let points = self.tiles.len() * (self.side * self.side) as usize;
        let [x, y, z, intensity] = self.picked;
        if intensity < 0.0 {
            format!("{points} points, none picked")
        } else {
            format!("{points} points, picked ({x:.2}, {y:.2}, {z:.2})")
        }
    }

    fn input(&mut self, input: common::Input) {
        if let common::Input::Cursor(cursor) = input {
            self.cursor = cursor;
        }
    }
}

fn main() -> Result<()> {
    common::run::<Cloud>()
}
