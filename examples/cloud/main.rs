//! A flight over a scan that streams in from a thread: up to ten million points, in one `Pool`.
//!
//! Each tile is an array of the pool, and the oldest are dropped. CUDA culls the tiles and writes the indirect draws, so
//! one hand-over and one draw serve them all. The point under the cursor is read back without waiting for the GPU.

mod scanner;
mod sight;

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use common::glow::{self, Glow};
use common::{Gl, Scene};
use cugl::{ArrayId, Auto, Backend, DeviceArray, Pool, ReadOnly, ReadWrite, Shared, Transfer};
use glium::index::{DrawCommandsNoIndicesBuffer, PrimitiveType};
use glium::{Surface, VertexBuffer, framebuffer::SimpleFrameBuffer, uniform};
use scanner::ACROSS;
use sight::{Camera, Chunk, Kernels, Point};

/// 15 rows. On a GPU a tile has 65,536 points.
const MAX_TILES: usize = 15 * ACROSS as usize;
const ROWS_PER_SECOND: f32 = 0.8;

struct Cloud {
    pool: Pool<VertexBuffer<Point>>,
    /// The oldest first, each with its centre.
    tiles: VecDeque<(ArrayId, [f32; 3])>,
    scan: Receiver<Vec<Point>>,
    scanned: u32,
    side: u32,
    draws: Shared<DrawCommandsNoIndicesBuffer>,
    scratch: (DeviceArray<Chunk>, DeviceArray<u64>, DeviceArray<Point>),
    picking: Option<Transfer<Point>>,
    picked: [f32; 4],
    cursor: [f32; 2],
    flown: f32,
    device: Auto,
    sight: Kernels,
    glow: Glow,
}

impl Cloud {
    /// Takes the next tile, in place of the oldest once there are enough.
    fn add(&mut self, points: &[Point]) -> Result<()> {
        if self.tiles.len() == MAX_TILES {
            self.tiles.pop_front().map_or(Ok(()), |(oldest, _)| self.pool.remove(oldest))?;
        }
        let [x, _, z] = points[0].position;
        self.tiles.push_back((self.pool.insert(points)?, [x + 0.5, 0.5, z + 0.5]));
        self.scanned += 1;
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
            scanned: 0,
            side,
            draws: device.share(DrawCommandsNoIndicesBuffer::empty(gl, MAX_TILES)?)?,
            scratch: (device.array(MAX_TILES)?, device.array(1)?, device.array(1)?),
            picking: None,
            picked: [-1.0; 4],
            cursor: [0.0; 2],
            flown: 0.0,
            device: device.clone(),
            sight: Kernels::load(device)?,
            glow: Glow::new(gl, include_str!("point.vert"))?,
        };
        cloud.pool.set_gl_writes(false);
        (0..MAX_TILES).try_for_each(|_| cloud.add(&cloud.scan.recv()?)).map(|()| cloud)
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.flown += ROWS_PER_SECOND * seconds;
        while (self.scanned as usize) < MAX_TILES + (self.flown * ACROSS as f32) as usize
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
        let chunk = |&(id, centre): &(ArrayId, _)| {
            self.pool.range(id).map(|range| Chunk {
                centre,
                radius: 1.0,
                first: range.start as u32,
                count: range.len() as u32,
            })
        };
        let table = self.tiles.iter().map(chunk).collect::<Result<Vec<_>, _>>()?;
        if let Some(&[Point { position: [x, y, z], intensity }]) =
            self.picking.as_ref().map_or(Ok(None), Transfer::poll)?
        {
            (self.picked, self.picking) = ([x, y, z, intensity], None);
        }

        let (chunks, nearest, picked) = &mut self.scratch;
        chunks.view().queue_write(&table)?;
        let mut mapped = self.device.map((self.pool.with(ReadOnly), self.draws.with(ReadWrite)))?;
        let (points, draws) = mapped.view();
        let views = (points.whole()?, chunks.view(), draws, nearest.view(), picked.view());
        self.sight.look(views, (camera, self.cursor, self.side * self.side))?;
        if self.picking.is_none() {
            self.picking = Some(picked.view().queue_read()?);
        }
        mapped.unmap()?;

        let gain = 5e5 * glow::area(target) / (self.side * self.side) as f32;
        let uniforms = uniform! { eye: camera.eye, pitch: camera.pitch, zoom: zoom, picked: self.picked, gain: gain };
        let draws = self.draws.gl().with_primitive_type(PrimitiveType::Points);
        self.glow.draw_indexed(target, self.pool.gl(), draws, 3.0, &uniforms)
    }

    fn status(&self) -> String {
        let points = self.tiles.len() * (self.side * self.side) as usize;
        let [x, y, z, intensity] = self.picked;
        format!(
            "{points} points, {}",
            if intensity < 0.0 { "none picked".into() } else { format!("picked ({x:.2}, {y:.2}, {z:.2})") }
        )
    }

    fn set_cursor(&mut self, cursor: [f32; 2]) {
        self.cursor = cursor;
    }
}

fn main() -> Result<()> {
    common::run::<Cloud>()
}
