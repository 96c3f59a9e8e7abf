//! Times a frame that selects a quarter of 4 million points, sorts them by depth and draws them. cugl keeps the count
//! on the GPU. The two CUB baselines read the count back, or sort the whole capacity.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use cugl::algorithms::{draw_command, select, sort_by_key};
use cugl::{Backend, Cuda, DeviceArray, List, ReadOnly, ReadWrite, Shared, WriteDiscard};
use glium::IndexBuffer;
use glium::index::{DrawCommandsIndicesBuffer, PrimitiveType};

use crate::algorithms::array;
use crate::cub::{Cub, Work};
use crate::results::{Results, Target};
use crate::rig::{Point, Points, Rig};
use crate::turns::alternate;

const LEN: usize = 4_000_000;

struct Arrays {
    flags: DeviceArray<u8, Cuda>,
    /// Each point's depth, as a float's bits, and its index.
    all: [DeviceArray<u32, Cuda>; 2],
    depths: DeviceArray<u32, Cuda>,
    count: DeviceArray<u32, Cuda>,
    /// CUB's second buffers.
    others: [DeviceArray<u32, Cuda>; 2],
}

impl Arrays {
    /// Prepares CUB's two selections, which write their count to the address `count`, and its sort.
    fn works(&mut self, cub: &Cub, order: u64, count: u64) -> Result<[Work; 3]> {
        let flags = self.flags.view().address();
        let depths = self.depths.view().address();
        let [all, others] = [&mut self.all, &mut self.others].map(|pair| pair.each_mut().map(|it| it.view().address()));
        Ok([
            cub.work::<u32>("select_flagged", &[all[0], flags, depths, count], 0)?,
            cub.work::<u32>("select_flagged", &[all[1], flags, order, count], 0)?,
            cub.work::<f32>("sort", &[depths, others[0], order, others[1]], 32)?,
        ])
    }
}

struct Scene<'a> {
    rig: &'a Rig,
    cub: Cub,
    points: Points,
    arrays: Arrays,
    order: Shared<IndexBuffer<u32>, Cuda>,
    command: Shared<DrawCommandsIndicesBuffer, Cuda>,
}

impl Scene<'_> {
    fn ours(&mut self) -> Result<()> {
        let Arrays { flags, all, depths, count, .. } = &mut self.arrays;
        let mut mapped = self.rig.cuda.map((self.order.with(ReadWrite), self.command.with(WriteDiscard)))?;
        let (mut order, mut command) = mapped.view();
        select(&all[0], flags, depths, count)?;
        select(&all[1], flags, &mut order, count)?;
        let mut depths = List(depths.view().reinterpret::<f32>()?, count);
        sort_by_key(&mut depths, &mut order)?;
        draw_command(&depths, &mut command)?;
        mapped.unmap()?;
        self.rig.draw_indexed(&self.points, self.command.gl().with_index_buffer(self.order.gl()))
    }

    fn with_read_back(&mut self) -> Result<()> {
        let cuda = &self.rig.cuda;
        let count = self.arrays.count.view().address();
        let mut len = [0];
        let mut mapped = self.order.map(ReadWrite)?;
        let [depths, indices, sort] = self.arrays.works(&self.cub, mapped.view().address(), count)?;
        // SAFETY: the addresses are those of the arrays and the mapped buffer.
        unsafe {
            self.cub.run(cuda, LEN, depths)?;
            self.cub.run(cuda, LEN, indices)?;
            self.arrays.count.view().copy_to_slice(&mut len)?;
            self.cub.run(cuda, len[0] as usize, sort)?;
        }
        mapped.unmap()?;
        self.rig.draw_indexed(&self.points, self.order.gl().slice(..len[0] as usize).context("too many")?.into())
    }

    /// The second baseline. The selection writes the draw command's count, and unselected points sort to the end.
    fn over_the_capacity(&mut self) -> Result<()> {
        let cuda = &self.rig.cuda;
        let mut mapped = cuda.map((self.order.with(ReadWrite), self.command.with(ReadWrite)))?;
        let (order, command) = mapped.view();
        self.arrays.depths.view().fill(f32::INFINITY.to_bits())?;
        for work in self.arrays.works(&self.cub, order.address(), command.address())? {
            // SAFETY: as above.
            unsafe { self.cub.run(cuda, LEN, work) }?;
        }
        mapped.unmap()?;
        self.rig.draw_indexed(&self.points, self.command.gl().with_index_buffer(self.order.gl()))
    }
}

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let (cuda, rng) = (&rig.cuda, &mut fastrand::Rng::with_seed(6));
    let points = Vec::from_iter((0..LEN).map(|_| Point { position: [rng.f32(), rng.f32()] }));
    let flags = Vec::from_iter((0..LEN).map(|_| u8::from(rng.u8(..4) == 0)));
    let depths = Vec::from_iter((0..LEN).map(|_| rng.f32().to_bits()));
    let mut expected = Vec::from_iter((0..LEN as u32).filter(|&index| flags[index as usize] == 1));
    expected.sort_by_key(|&index| depths[index as usize]);

    let arrays = Arrays {
        flags: array(cuda, &flags)?,
        all: [array(cuda, &depths)?, array(cuda, &Vec::from_iter(0..LEN as u32))?],
        depths: cuda.array(LEN)?,
        count: cuda.array(1)?,
        others: [cuda.array(LEN)?, cuda.array(LEN)?],
    };
    let order = cuda.index_buffer(PrimitiveType::Points, LEN)?;
    let command = DrawCommandsIndicesBuffer::empty(&rig.gl, 1)?;
    let cub = Cub::new(cuda)?;
    let points = Points::new(&rig.gl, &points)?;
    let command = cuda.share(command)?;
    let scene = RefCell::new(Scene { rig, cub, points, arrays, order, command });
    let time = |frame: fn(&mut Scene) -> Result<()>| {
        let scene = &mut scene.borrow_mut();
        scene.order.map(WriteDiscard)?.view().fill(0)?;
        let seconds = rig.wall_time(20, || frame(scene))?;
        let found = scene.order.map(ReadOnly)?.view().slice(..expected.len())?.to_vec()?;
        ensure!(found == expected, "the order is wrong");
        Ok(seconds)
    };
    // cugl's frame runs first, and fills in the fields of the draw command that the baselines do not write.
    let [ours, read_back, whole] = alternate(
        7,
        [&mut || time(|it| it.ours()), &mut || time(|it| it.with_read_back()), &mut || {
            time(|it| it.over_the_capacity())
        }],
    )?;
    let [ours_us, read_back_us, whole_us] = [ours, read_back, whole].map(|seconds| seconds * 1e6);
    let detail =
        format!("{ours_us:.1} us against {read_back_us:.1} us with a read-back and {whole_us:.1} us over the capacity");
    results.figure("counted_frame", read_back.min(whole) / ours, Target::AtLeast(1.0), detail);
    Ok(())
}
