//! The steps of the simulation, whose kernels are in `kernels/fluid.cu`.

use cugl::algorithms::{Sort, run_starts, select};
use cugl::{Auto, Backend, DeviceArray, List, ReadWrite, Result, View};

cugl::include_kernels!("fluid");

glium::implement_vertex!(Particle, position, squeeze, foam);

/// The steps in each frame. In that time, the spout's water falls by the spacing between its particles.
const STEPS: usize = 4;
const SPOUT_VELOCITY: [f32; 3] = [0.0, -0.125, 0.0];

type Particles<'m> = View<'m, Particle, ReadWrite>;

pub struct Water {
    pub kernels: Kernels,
    pub tank: Tank,
    /// How many particles are alive.
    pub count: DeviceArray<u32>,
    /// Receives the count after a step, and is then swapped with `count`.
    survivors: DeviceArray<u32>,
    /// The grid cell of each particle.
    keys: DeviceArray<u32>,
    /// The index of each cell's first particle, once the particles are sorted by cell.
    starts: DeviceArray<u32>,
    /// The particles after a step, and whether each is still in the tank.
    moved: DeviceArray<Particle>,
    alive: DeviceArray<u8>,
    scale: u32,
}

impl Water {
    /// `scale` multiplies each side of the tank. At 4, the capacity is a million particles.
    pub fn new(device: &Auto, scale: u32) -> Result<Self> {
        let cells = [32, 24, 16].map(|side| side * scale as i32);
        let capacity = (scale.pow(3) << 14) as usize;
        Ok(Self {
            kernels: Kernels::load(device)?,
            tank: Tank { cells, gravity: 0.002 / scale as f32, drain: 3.0 * scale as f32 },
            count: device.array(1)?,
            survivors: device.array(1)?,
            keys: device.array(capacity)?,
            starts: device.array(cells.iter().product::<i32>() as usize + 1)?,
            moved: device.array(capacity)?,
            alive: device.array(capacity)?,
            scale,
        })
    }

    pub fn capacity(&self) -> usize {
        self.keys.len()
    }

    pub fn fill_dam(&mut self, particles: &mut Particles) -> Result<()> {
        self.pour(particles, [0.05; 3], [20, 24, 32].map(|side| side * self.scale), [0.0; 3])
    }

    /// Advances the simulation by one frame.
    pub fn advance(&mut self, particles: &mut Particles) -> Result<()> {
        self.pour(particles, [22.0, 17.0, 4.0], [4 * self.scale, 1, 4 * self.scale], SPOUT_VELOCITY)?;
        for _ in 0..STEPS {
            self.step(particles)?;
        }
        Ok(())
    }

    /// Adds a block with `sides` particles along each axis. `corner` is its position in a tank of scale 1.
    fn pour(&mut self, particles: &mut Particles, corner: [f32; 3], sides: [u32; 3], velocity: [f32; 3]) -> Result<()> {
        let corner = corner.map(|along| along * self.scale as f32);
        self.kernels.pour(sides, &mut List(particles, &mut self.count), corner, sides, velocity)
    }

    /// Sorts the particles into grid cells, moves each by the forces from its neighbours, and removes the drained ones.
    fn step(&mut self, particles: &mut Particles) -> Result<()> {
        let Self { kernels, tank, count, survivors, keys, starts, moved, alive, .. } = self;
        let threads = particles.len();
        let by_cell = Sort::new().bits(starts.len().ilog2() + 1);
        kernels.find_cells(threads, *tank, &List(&*particles, &*count), keys)?;
        by_cell.sort_by_key(&mut List(&mut *keys, &*count), particles)?;
        run_starts(&List(&*keys, &*count), starts)?;
        kernels.find_squeeze(threads, *tank, &mut List(&mut *particles, &mut *count), starts)?;
        kernels.advance(threads, *tank, &List(&*particles, &*count), starts, moved, alive)?;
        select(&List(moved, &*count), alive, particles, survivors)?;
        std::mem::swap(count, survivors);
        Ok(())
    }
}
