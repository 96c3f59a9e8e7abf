//! Fills an image with one texel: by a built-in kernel on a GPU and in a recording, and otherwise by the CPU's own code.

use crate::backend::Auto;
use crate::error::{Error, Result};
use crate::kernel::Launch;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Form, Item, Parameter};
use crate::queue::{CpuQueue, Queue};
use crate::types::access::{MapFlags, Writable};
use crate::types::format::Texel;
use crate::types::object::Kind;
use crate::view::{Dirty, ImageView};

impl<A: Writable, B> ImageView<'_, A, B> {
    /// Sets every texel of the view to `texel`. The image's other levels and layers keep their contents.
    ///
    /// ```
    /// # use cugl::{Backend, Format, WriteDiscard};
    /// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
    /// let mut picture = device.texture::<glium::Texture2d>(Format::Rgba8, (640, 480))?;
    /// picture.map(WriteDiscard)?.view().fill([0u8, 0, 0, 255])?;
    /// # Ok::<(), cugl::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::TypeMismatch`] if `T` is not the format's texel type.
    /// - [`Error::NotRecordable`] for one layer of an array or 3D image, inside a [`Recording`](crate::Recording).
    pub fn fill<T: Texel>(&mut self, texel: T) -> Result<()> {
        self.raw.check_write()?;
        self.check_texel::<T>()?;
        if self.is_empty() {
            return Ok(());
        }
        let texel = bytemuck::bytes_of(&texel);
        let _timer = self.raw.queue.time_step("fill");
        // SAFETY: the view is borrowed exclusively and is not empty, and the texel is of its format.
        unsafe {
            match self.raw.queue {
                Queue::Cpu(_) if !CpuQueue::is_recording() => fill_on_cpu(&self.erased(), texel)?,
                _ => fill_by_kernel(self.erased(), texel)?,
            }
        }
        self.note_written(Dirty::Certainly);
        Ok(())
    }
}

/// # Safety
/// As for [`fill_by_kernel`], and the view is on the CPU.
unsafe fn fill_on_cpu(view: &ImageView<'_, MapFlags, Auto>, texel: &[u8]) -> Result<()> {
    let [width, height, layers] = view.size().map(|side| side as usize);
    for layer in (0..layers).filter_map(|z| view.copy_end([0, 0, z])) {
        // SAFETY: on the CPU, a layer's texels are packed at its address.
        unsafe { view.raw.queue.fill(layer.address(), texel, width * height) }?;
    }
    Ok(())
}

/// The first parameter of the kernels in `kernels/algorithms/fill.cu`, which describes the fields.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Fill {
    texel: [u32; 4],
    texel_bytes: u32,
    width: u32,
    height: u32,
    first_layer: u32,
}

const BLOCK: [u32; 3] = [32, 8, 1];

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("fill"), || {
    let parameters = [Parameter::value::<Fill>("<job>"), Parameter::any_image("image", Form::Surface(None), true)];
    ["fill_flat", "fill_layered", "fill_volume"].map(|name| Item::kernel(&[name], &parameters)).into()
});

/// # Safety
/// The view comes from an exclusive borrow and is not empty, and `texel` has the size of its texels.
unsafe fn fill_by_kernel(mut view: ImageView<'_, MapFlags, Auto>, texel: &[u8]) -> Result<()> {
    let queue = view.raw.queue;
    let [width, height, layers] = view.size();
    let first_layer = view.layer.unwrap_or(0);
    let mut job = Fill { texel: [0; 4], texel_bytes: texel.len() as u32, width, height, first_layer };
    bytemuck::bytes_of_mut(&mut job.texel)[..texel.len()].copy_from_slice(texel);
    let launch = |name, view: &ImageView<'_, MapFlags, Auto>, job: Fill, layers| {
        let size = Launch::grid([width.div_ceil(BLOCK[0]), height.div_ceil(BLOCK[1]), layers], BLOCK);
        // SAFETY: the kernel is that for the image's shape, and writes only the view's texels.
        unsafe { KERNELS.launch(queue, name, size, [Argument::value(&job), Argument::image(view)]) }
    };
    // A launch would mark all the layers of a level as written. The caller marks only the view's.
    view.raw.tracks_writes = false;

    let name = match view.kind() {
        Kind::Texture2dArray => "fill_layered",
        Kind::Texture3d => "fill_volume",
        // Each face has a surface object of its own.
        Kind::Cubemap => {
            for face in first_layer..first_layer + layers {
                launch("fill_flat", &view.reborrow().layer(face)?, Fill { first_layer: 0, ..job }, 1)?;
            }
            return Ok(());
        }
        _ => "fill_flat",
    };
    // The other images have one object for a whole level, and a replay would mark all of it as written.
    if name != "fill_flat" && view.layer.is_some() && queue.is_recorded() {
        let problem = format!("a fill of one layer of {} cannot be recorded", view.raw.source);
        return Err(Error::NotRecordable {
            problem,
            remedy: "fill the whole level, or fill the layer between replays",
        });
    }
    launch(name, &ImageView { layer: None, ..view }, job, layers)
}

#[cfg(all(test, feature = "cpu-kernels"))]
mod tests {
    use super::*;
    use crate::{Backend, Cpu, Format};

    /// The suite's recordings run the kernels on the CPU too, but cannot fill one layer.
    #[test]
    fn the_kernels_fill_one_layer() {
        let device = Cpu::without_gl().unwrap();
        for kind in [Kind::Texture2dArray, Kind::Texture3d] {
            let mut image = device.image(kind, Format::R16Ui, [33, 9, 3]).unwrap();
            // SAFETY: the image is borrowed exclusively, and its texels have two bytes.
            unsafe { fill_by_kernel(image.view().layer(1).unwrap().erased(), &[1, 2]) }.unwrap();
            assert_eq!(image.view().to_vec::<u16>().unwrap(), [[0; 297], [0x201; 297], [0; 297]].concat());
        }
    }
}
