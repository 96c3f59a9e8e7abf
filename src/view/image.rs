//! [`ImageView`], one mip level of a mapped or backend-owned image, and its copies.

use std::fmt;

use super::buffer::host_end;
use crate::backend::Auto;
use crate::bounds::{check_len, check_range, same_extent};
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::host::zeroed_vec;
use crate::queue::QueueJoin;
use crate::types::access::{Access, MapFlags, Readable, Writable};
use crate::types::format::{Format, Texel};
use crate::types::object::{Image, Kind, Part};
use crate::types::region::Region;
use crate::types::sampling::Sampling;
use crate::view::{Dirty, RawView, UntypedView, View};

/// A borrowed mip level of an image, which kernels and copies can use.
///
/// An image view comes from the [`Mapped`](crate::Mapped) guard of a texture or renderbuffer, or from a
/// [`DeviceImage`](crate::DeviceImage), and cannot outlive that. `A` is the [`Access`] that it allows, and `B` is the
/// backend. It starts as level 0 with all its layers, and [`level`](Self::level) and [`layer`](Self::layer) select
/// another part. The faces of a cube map are layers, in the order +X, -X, +Y, -Y, +Z, -Z.
///
/// **Row 0 comes first in memory and is at texture coordinate `t = 0`: the bottom row of what OpenGL renders.**
///
/// Copies take the format's [`Texel`] type. An image has no linear address, so CUDA kernels access it through a surface
/// or texture object.
///
/// ```
/// # use cugl::{Backend, Format, ReadWrite};
/// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
/// let mut texture = device.texture::<glium::texture::Texture2dArray>(Format::R32F, (2, 1, 2))?;
/// let mut mapped = texture.map(ReadWrite)?;
/// mapped.view().layer(1)?.copy_from_slice(&[1f32, 2.0])?;
/// assert_eq!(mapped.view().to_vec::<f32>()?, [0.0, 0.0, 1.0, 2.0]);
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// # Errors
///
/// Besides the errors that each method lists, any method that reads or writes the texels can return:
///
/// - [`Error::TypeMismatch`] if its `T` is not the format's texel type.
/// - The errors that are common to [all views](View#errors).
pub struct ImageView<'m, A, B = Auto> {
    pub(crate) raw: RawView<'m, A, B>,
    pub(crate) image: Image,
    pub(crate) level: u32,
    pub(crate) layer: Option<u32>,
    pub(crate) sampling: Sampling,
}

/// Whether a copy goes into an image or out of it.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    In,
    Out,
}

impl<'m, A: Access, B> ImageView<'m, A, B> {
    pub(crate) fn whole(UntypedView { raw, storage }: UntypedView<'m, A, B>) -> Self {
        Self { image: storage.image(), raw, level: 0, layer: None, sampling: Sampling::new() }
    }

    /// Returns the width, the height, and the depth or number of layers.
    pub fn size(&self) -> [u32; 3] {
        let [width, height, depth] = self.image.level_size(self.level);
        [width, height, if self.layer.is_some() { 1 } else { depth }]
    }

    /// Returns whether the view has no texels, as after a resize to a minimised window. An empty image has no surface
    /// or texture object.
    pub fn is_empty(&self) -> bool {
        self.size().contains(&0)
    }

    /// Returns the texel format.
    pub fn format(&self) -> Format {
        self.image.format
    }

    /// Returns the kind of GL object, or the kind that a [`DeviceImage`](crate::DeviceImage) was created as.
    pub fn kind(&self) -> Kind {
        self.image.kind
    }

    /// Returns the image's number of mip levels.
    ///
    /// Writing one level leaves the others as they are, unless the texture's mipmaps are automatic, as those of glium's
    /// `Texture2d::new` are. If a mapping writes only level 0 of such a texture, the unmap regenerates the rest.
    pub fn levels(&self) -> u32 {
        self.image.levels
    }

    /// Returns the flags that the resource is mapped with.
    pub fn flags(&self) -> MapFlags {
        self.raw.access.into()
    }

    /// Borrows the view for a shorter lifetime, to pass it to something that consumes a view.
    pub fn reborrow(&mut self) -> ImageView<'_, A, B> {
        ImageView { raw: self.raw.duplicate(), ..*self }
    }

    /// Selects mip level `level`. If a layer was selected, it stays selected.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if the image has no such level, or if that level lacks the selected layer.
    pub fn level(self, level: u32) -> Result<Self> {
        check_range(self.raw.source, "levels", level as usize..level as usize + 1, self.image.levels as usize)?;
        let view = Self { level, ..self };
        match view.layer {
            Some(layer) => view.layer(layer),
            None => Ok(view),
        }
    }

    /// Selects one layer of an array, one face of a cube map or one slice of a 3D texture, at this level.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if this level has no such layer.
    pub fn layer(self, layer: u32) -> Result<Self> {
        let layers = self.image.level_size(self.level)[2];
        check_range(self.raw.source, "layers", layer as usize..layer as usize + 1, layers as usize)?;
        Ok(Self { layer: Some(layer), ..self })
    }

    fn extent(&self) -> [usize; 3] {
        self.size().map(|side| side as usize)
    }

    pub(crate) fn len(&self) -> usize {
        self.extent().iter().product()
    }

    pub(crate) fn check_texel<T: Texel>(&self) -> Result<()> {
        let format = self.format();
        if format.holds::<T>() {
            return Ok(());
        }
        let found = std::any::type_name::<T>();
        let problem =
            format!("{} is {format}, whose texels are `{}`, not `{found}`", self.raw.source, format.texel_name());
        Err(Error::TypeMismatch { problem, remedy: "use that type" })
    }

    /// Returns texel `[x, y, z]` of the view as one end of a copy, or `None` if the image is empty.
    pub(crate) fn copy_end(&self, [x, y, z]: [usize; 3]) -> Option<CopyEnd> {
        let [width, height, _] = self.extent();
        let texel_bytes = self.format().texel_bytes();
        let faces = self.image.faces() as usize;
        let z = z + self.layer.unwrap_or(0) as usize;
        // Each face of a cube map has a handle of its own. Any other image has one handle for each level.
        let handle = self.raw.source.handle(self.level as usize * faces + z % faces)?;
        Some(CopyEnd {
            origin: [x * texel_bytes, y, z / faces],
            ..CopyEnd::packed(Space::Image, handle, [width * texel_bytes, height, 1])
        })
    }

    /// Checks that a box of texels lies within the view.
    pub(super) fn check_box(&self, origin: [u32; 3], extent: [usize; 3]) -> Result<()> {
        let size = self.extent();
        for (axis, what) in ["columns", "rows", "layers"].into_iter().enumerate() {
            let start = origin[axis] as usize;
            check_range(self.raw.source, what, start..start.saturating_add(extent[axis]), size[axis])?;
        }
        Ok(())
    }

    /// Declares that a box of this level was written, as [`View::wrote`] does for a buffer.
    ///
    /// After the first call in a mapping, writes to any level go back to OpenGL only if they are declared.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if the box is not within the view.
    pub fn wrote(&mut self, origin: [u32; 3], size: [u32; 3]) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let extent = size.map(|side| side as usize);
        self.check_box(origin, extent)?;
        self.note_box(origin, extent, Dirty::Declared);
        Ok(())
    }

    pub(crate) fn note_written(&self, dirty: Dirty) {
        self.note_box([0; 3], self.extent(), dirty);
    }

    /// Marks a box of texels as written.
    fn note_box(&self, origin: [u32; 3], [width, rows, slices]: [usize; 3], dirty: Dirty) {
        let Some(storage) = self.raw.storage_to_track() else { return };
        let [x, y, z] = origin.map(|start| start as usize);
        let z = z + self.layer.unwrap_or(0) as usize;
        let texel_bytes = self.format().texel_bytes();
        let faces = self.image.faces() as usize;
        for (face, of) in storage.subresources().skip(self.level as usize * faces).take(faces).enumerate() {
            // Each face of a cube map is a subresource of its own.
            let (z, slices) = if faces > 1 { (0, usize::from((z..z + slices).contains(&face))) } else { (z, slices) };
            let part = Part { of, origin: [x * texel_bytes, y, z], extent: [width * texel_bytes, rows, slices] };
            self.raw.source.note_written(part, dirty);
        }
    }

    /// Queues a copy between the box at `origin` and other memory. `other(z)` returns slice `z` of that memory.
    ///
    /// The box is copied one slice at a time if `by_slice` is set or this image is a cube map.
    ///
    /// # Safety
    /// The other memory is valid for `extent` until the copy has run, and is not part of this image.
    unsafe fn copy(
        &self,
        direction: Direction,
        origin: [u32; 3],
        extent: [usize; 3],
        other: impl Fn(usize) -> Option<CopyEnd>,
        by_slice: bool,
    ) -> Result<()> {
        let [x, y, z] = origin.map(|start| start as usize);
        self.check_box(origin, extent)?;
        if extent.contains(&0) {
            return Ok(());
        }
        let slices = if by_slice || self.image.faces() > 1 { 1 } else { extent[2] };
        let part = [extent[0] * self.format().texel_bytes(), extent[1], slices];
        for step in (0..extent[2]).step_by(slices) {
            let (Some(ours), Some(theirs)) = (self.copy_end([x, y, z + step]), other(step)) else { continue };
            let (to, from) = match direction {
                Direction::In => (ours, theirs),
                Direction::Out => (theirs, ours),
            };
            // SAFETY: the box is inside this view, and the caller guarantees that the other memory is valid.
            unsafe { self.raw.queue.copy(to, from, part) }?;
        }
        if let Direction::In = direction {
            self.note_box(origin, extent, Dirty::Certainly);
        }
        Ok(())
    }

    /// Queues a copy between the box at `origin` and linear memory.
    ///
    /// # Safety
    /// `linear` is valid for `extent` `T`s until the copy has run.
    pub(super) unsafe fn copy_linear<T: Texel>(
        &self,
        direction: Direction,
        origin: [u32; 3],
        extent: [usize; 3],
        linear: CopyEnd,
    ) -> Result<()> {
        self.check_texel::<T>()?;
        // SAFETY: the texels are `T`s, so the caller's memory is valid for `extent` texels.
        unsafe { self.copy(direction, origin, extent, |z| Some(linear.advanced(0, z)), false) }
    }

    /// Checks that `len` `T`s are exactly the view's texels, and returns them as a region with no padding.
    fn packed<T: Texel>(&self, len: usize) -> Result<Region> {
        self.check_texel::<T>()?;
        check_len(self.raw.source, self.len(), len)?;
        Ok(Region::new([0; 3], self.extent()))
    }

    /// Copies the texels to a new `Vec`, row by row and layer by layer, after waiting for the work queued so far.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the `Vec` cannot be allocated.
    pub fn to_vec<T: Texel>(&self) -> Result<Vec<T>>
    where
        A: Readable,
    {
        let mut texels = zeroed_vec(self.len())?;
        self.copy_to_slice(&mut texels)?;
        Ok(texels)
    }

    /// Copies the texels to a slice, after waiting for the work queued so far.
    ///
    /// # Errors
    /// [`Error::SizeMismatch`] if the slice's length is not the number of texels.
    pub fn copy_to_slice<T: Texel>(&self, target: &mut [T]) -> Result<()>
    where
        A: Readable,
    {
        self.copy_region_to_slice([0; 3], target, self.packed::<T>(target.len())?)
    }

    /// Copies the box at `origin`, which has the region's extent, to `region` of `target`, and waits for the copy.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if the box or the region does not fit, or [`Error::InvalidLayout`] for invalid pitches.
    pub fn copy_region_to_slice<T: Texel>(&self, origin: [u32; 3], target: &mut [T], region: Region) -> Result<()>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        let to = host_end(target as *mut [T], region)?;
        // SAFETY: the region is in bounds, and `target` stays borrowed exclusively until the copy has finished.
        self.raw.wait_for_copy(unsafe { self.copy_linear::<T>(Direction::Out, origin, region.extent, to) })
    }

    /// Queues a copy of the texels to a buffer view.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the target's length is not the number of texels, or if the copy would shear its
    ///   [shape](View::with_shape).
    /// - [`Error::DifferentBackends`] if the target is on another device.
    pub fn copy_to<T: Texel>(&self, target: &mut View<'_, T, impl Writable, B>) -> Result<()>
    where
        A: Readable,
    {
        let region = self.packed::<T>(target.len())?;
        target.check_shape(region.extent)?;
        self.copy_region_to([0; 3], target, region)
    }

    /// Queues a copy of the box at `origin`, which has the region's extent, to `region` of a buffer view. The target
    /// may be pitched device memory.
    ///
    /// # Errors
    /// - [`Error::OutOfBounds`] if the box or the region does not fit, or [`Error::InvalidLayout`] for invalid pitches.
    /// - [`Error::DifferentBackends`] if the target is on another device.
    pub fn copy_region_to<T: Texel>(
        &self,
        origin: [u32; 3],
        target: &mut View<'_, T, impl Writable, B>,
        region: Region,
    ) -> Result<()>
    where
        A: Readable,
    {
        target.raw.check_write()?;
        self.raw.check_read()?;
        let mut joined = QueueJoin::new(self.raw.queue);
        joined.add(target.raw.queue, target.raw.source)?;
        let to = target.copy_end(region)?;
        // SAFETY: the region is in bounds of a view on this queue, or on one that is joined to it.
        unsafe { self.copy_linear::<T>(Direction::Out, origin, region.extent, to) }?;
        target.note_copy_to(region)
    }

    /// Copies a slice into the view, row by row and layer by layer, and waits for the copy.
    ///
    /// # Errors
    /// [`Error::SizeMismatch`] if the slice's length is not the number of texels.
    pub fn copy_from_slice<T: Texel>(&mut self, source: &[T]) -> Result<()>
    where
        A: Writable,
    {
        self.copy_region_from_slice([0; 3], source, self.packed::<T>(source.len())?)
    }

    /// Copies `region` of `source` to the box at `origin`, and waits for the copy.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if the box or the region does not fit, or [`Error::InvalidLayout`] for invalid pitches.
    pub fn copy_region_from_slice<T: Texel>(&mut self, origin: [u32; 3], source: &[T], region: Region) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let from = host_end(source, region)?;
        // SAFETY: the region is in bounds, and `source` stays borrowed until the copy has finished.
        self.raw.wait_for_copy(unsafe { self.copy_linear::<T>(Direction::In, origin, region.extent, from) })
    }

    /// Queues a copy of a buffer view into this view.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the source's length is not the number of texels, or if the copy would shear its
    ///   [shape](View::with_shape).
    /// - [`Error::DifferentBackends`] if the source is on another device.
    pub fn copy_from<T: Texel>(&mut self, source: &View<'_, T, impl Readable, B>) -> Result<()>
    where
        A: Writable,
    {
        let region = self.packed::<T>(source.len())?;
        source.check_shape(region.extent)?;
        self.copy_region_from([0; 3], source, region)
    }

    /// Queues a copy of `region` of a buffer view to the box at `origin`. The source may be pitched device memory.
    ///
    /// # Errors
    /// - [`Error::OutOfBounds`] if the box or the region does not fit, or [`Error::InvalidLayout`] for invalid pitches.
    /// - [`Error::DifferentBackends`] if the source is on another device.
    pub fn copy_region_from<T: Texel>(
        &mut self,
        origin: [u32; 3],
        source: &View<'_, T, impl Readable, B>,
        region: Region,
    ) -> Result<()>
    where
        A: Writable,
    {
        let _joined = self.raw.prepare_copy_from(&source.raw)?;
        // SAFETY: the region is in bounds of a view on a joined queue.
        unsafe { self.copy_linear::<T>(Direction::In, origin, region.extent, source.copy_end(region)?) }
    }

    /// Queues a copy of another image view into this one.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the sizes differ, or [`Error::TypeMismatch`] if the formats do.
    /// - [`Error::DifferentBackends`] if the source is on another device.
    pub fn copy_from_image(&mut self, source: &ImageView<'_, impl Readable, B>) -> Result<()>
    where
        A: Writable,
    {
        let _joined = self.raw.prepare_copy_from(&source.raw)?;
        same_extent(self.raw.source, self.extent(), source.extent())?;
        if self.format() != source.format() {
            let problem =
                format!("{} is {} and {} is {}", self.raw.source, self.format(), source.raw.source, source.format());
            return Err(Error::TypeMismatch { problem, remedy: "copy between images of one format" });
        }
        // SAFETY: the source has this extent and texel size, on a joined queue, and a writable view overlaps no other.
        unsafe {
            self.copy(Direction::In, [0; 3], self.extent(), |z| source.copy_end([0, 0, z]), source.image.faces() > 1)
        }
    }
}

impl<A: Access, B> fmt::Debug for ImageView<'_, A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ImageView({:?} {} of {}, {})", self.size(), self.format(), self.raw.source, self.flags())
    }
}
