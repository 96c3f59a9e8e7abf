//! The texels of a mapped texture or renderbuffer.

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

/// One mip level of a mapped texture or renderbuffer, or one layer of it, borrowed from its guard.
///
/// It starts as level 0 with all its layers. **Row 0 comes first in memory and is at texture coordinate `t = 0`: the
/// bottom row of what OpenGL renders.** The faces of a cube map are layers, in the order +X, -X, +Y, -Y, +Z, -Z.
///
/// Copies take the format's [`Texel`] type. An image has no linear address; CUDA kernels reach it through a surface or
/// texture object.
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
pub struct ImageView<'m, A, B = Auto> {
    pub(crate) raw: RawView<'m, A, B>,
    pub(crate) image: Image,
    pub(crate) level: u32,
    pub(crate) layer: Option<u32>,
    pub(crate) sampling: Sampling,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    In,
    Out,
}

impl<'m, A: Access, B> ImageView<'m, A, B> {
    pub(crate) fn whole(UntypedView { raw, storage }: UntypedView<'m, A, B>) -> Self {
        Self { image: storage.image(), raw, level: 0, layer: None, sampling: Sampling::new() }
    }

    /// Width, height, and depth or number of layers.
    pub fn size(&self) -> [u32; 3] {
        let [width, height, depth] = self.image.level_size(self.level);
        [width, height, if self.layer.is_some() { 1 } else { depth }]
    }

    /// Whether there are no texels, as after a resize to a minimised window. An empty image has no surface object.
    pub fn is_empty(&self) -> bool {
        self.size().contains(&0)
    }

    /// The texel format.
    pub fn format(&self) -> Format {
        self.image.format
    }

    /// The kind of GL object.
    pub fn kind(&self) -> Kind {
        self.image.kind
    }

    /// How many mip levels the image has.
    ///
    /// Writing one leaves the others as they are, unless the texture's mipmaps are automatic, as those of glium's
    /// `Texture2d::new` are. If a mapping writes only level 0 of that, the unmap regenerates the rest.
    pub fn levels(&self) -> u32 {
        self.image.levels
    }

    /// The flags that the resource is mapped with.
    pub fn flags(&self) -> MapFlags {
        self.raw.access.into()
    }

    /// The same view for a shorter time, to pass to something that consumes one.
    pub fn reborrow(&mut self) -> ImageView<'_, A, B> {
        ImageView { raw: self.raw.again(), ..*self }
    }

    /// The image's mip level `level`. A chosen layer stays chosen.
    pub fn level(self, level: u32) -> Result<Self> {
        check_range(self.raw.source, "levels", level as usize..level as usize + 1, self.image.levels as usize)?;
        let view = Self { level, ..self };
        match view.layer {
            Some(layer) => view.layer(layer),
            None => Ok(view),
        }
    }

    /// One layer of an array, face of a cube map or slice of a 3D texture, at this level.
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
        let (format, found) = (self.format(), std::any::type_name::<T>());
        if format.holds::<T>() {
            Ok(())
        } else {
            let problem =
                format!("{} is {format}, whose texels are `{}`, not `{found}`", self.raw.source, format.texel_name());
            Err(Error::TypeMismatch { problem, remedy: "use that type" })
        }
    }

    /// Where texel `[x, y, z]` of the view is, or `None` if the image is empty.
    pub(crate) fn copy_end(&self, [x, y, z]: [usize; 3]) -> Option<CopyEnd> {
        let ([width, height, _], texel) = (self.extent(), self.format().texel_bytes());
        let (z, faces) = (z + self.layer.unwrap_or(0) as usize, self.image.faces() as usize);
        let handle = self.raw.source.handle(self.level as usize * faces + z % faces)?;
        Some(CopyEnd {
            origin: [x * texel, y, z / faces],
            ..CopyEnd::packed(Space::Image, handle, [width * texel, height, 1])
        })
    }

    pub(super) fn check_box(&self, origin: [u32; 3], extent: [usize; 3]) -> Result<()> {
        for (((what, start), count), len) in ["columns", "rows", "layers"]
            .into_iter()
            .zip(origin.map(|start| start as usize))
            .zip(extent)
            .zip(self.extent())
        {
            check_range(self.raw.source, what, start..start.saturating_add(count), len)?;
        }
        Ok(())
    }

    /// [`View::wrote`] for the box at `origin` of this level. The first call in a mapping concerns every level.
    pub fn wrote(&mut self, origin: [u32; 3], size: [u32; 3]) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let extent = size.map(|side| side as usize);
        self.check_box(origin, extent).map(|()| self.note_box(origin, extent, Dirty::Declared))
    }

    pub(crate) fn note_written(&self, dirty: Dirty) {
        self.note_box([0; 3], self.extent(), dirty);
    }

    fn note_box(&self, origin: [u32; 3], [width, rows, slices]: [usize; 3], dirty: Dirty) {
        let Some(storage) = self.raw.storage_to_note() else { return };
        let ([x, y, z], texel) = (origin.map(|start| start as usize), self.format().texel_bytes());
        let (z, faces) = (z + self.layer.unwrap_or(0) as usize, self.image.faces() as usize);
        for (face, of) in storage.subresources().skip(self.level as usize * faces).take(faces).enumerate() {
            // Each face of a cube map is a subresource of its own.
            let (z, slices) = if faces > 1 { (0, usize::from((z..z + slices).contains(&face))) } else { (z, slices) };
            let part = Part { of, origin: [x * texel, y, z], extent: [width * texel, rows, slices] };
            self.raw.source.note_written(part, dirty);
        }
    }

    /// Queues a copy between the box at `origin` and whatever `other` says is `z` slices into the other side.
    ///
    /// # Safety
    /// The other side is valid for `extent` until the copy has run, and is no part of this image.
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
        let mut ends =
            (0..extent[2]).step_by(slices).filter_map(|step| self.copy_end([x, y, z + step]).zip(other(step)));
        // SAFETY: the box is inside this view, and the caller vouches for the other side.
        ends.try_for_each(|(ours, theirs)| unsafe {
            match direction {
                Direction::In => self.raw.queue.copy(ours, theirs, part),
                Direction::Out => self.raw.queue.copy(theirs, ours, part),
            }
        })?;
        if let Direction::In = direction {
            self.note_box(origin, extent, Dirty::Certainly);
        }
        Ok(())
    }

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
        // SAFETY: the texels are `T`s, and the caller vouches for the memory.
        unsafe { self.copy(direction, origin, extent, |z| Some(linear.advanced(0, z)), false) }
    }

    /// The whole view as a packed region of memory that has `len` texels.
    fn packed<T: Texel>(&self, len: usize) -> Result<Region> {
        self.check_texel::<T>()?;
        check_len(self.raw.source, self.len(), len)?;
        Ok(Region::new([0; 3], self.extent()))
    }

    /// Copies the texels to a new `Vec`, row by row and layer by layer.
    pub fn to_vec<T: Texel>(&self) -> Result<Vec<T>>
    where
        A: Readable,
    {
        let mut texels = zeroed_vec(self.len())?;
        self.copy_to_slice(&mut texels).map(|()| texels)
    }

    /// Copies the texels to a slice that has as many.
    pub fn copy_to_slice<T: Texel>(&self, target: &mut [T]) -> Result<()>
    where
        A: Readable,
    {
        self.copy_region_to_slice([0; 3], target, self.packed::<T>(target.len())?)
    }

    /// Copies the box at `origin`, of the region's extent, to `region` of `target`.
    pub fn copy_region_to_slice<T: Texel>(&self, origin: [u32; 3], target: &mut [T], region: Region) -> Result<()>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        let to = host_end(target as *mut [T], region)?;
        // SAFETY: the region is in bounds, and `target` stays borrowed exclusively until the copy has finished.
        self.raw.finished(unsafe { self.copy_linear::<T>(Direction::Out, origin, region.extent, to) })
    }

    /// Copies the texels to a buffer view that has as many.
    pub fn copy_to<T: Texel>(&self, target: &mut View<'_, T, impl Writable, B>) -> Result<()>
    where
        A: Readable,
    {
        let region = self.packed::<T>(target.len())?;
        target.check_shape(region.extent).and_then(|()| self.copy_region_to([0; 3], target, region))
    }

    /// Copies the box at `origin`, of the region's extent, to `region` of a buffer view or of pitched device memory.
    pub fn copy_region_to<T: Texel>(
        &self,
        origin: [u32; 3],
        target: &mut View<'_, T, impl Writable, B>,
        region: Region,
    ) -> Result<()>
    where
        A: Readable,
    {
        target.raw.check_write().and(self.raw.check_read())?;
        let mut joined = QueueJoin::new(self.raw.queue);
        joined.add(target.raw.queue, target.raw.source)?;
        // SAFETY: the region is in bounds of a view on this queue, or on one that is joined to it.
        target.copied_to(region, unsafe {
            self.copy_linear::<T>(Direction::Out, origin, region.extent, target.copy_end(region)?)
        })
    }

    /// Copies in a slice that has as many texels.
    pub fn copy_from_slice<T: Texel>(&mut self, source: &[T]) -> Result<()>
    where
        A: Writable,
    {
        self.copy_region_from_slice([0; 3], source, self.packed::<T>(source.len())?)
    }

    /// Copies `region` of `source` to the box at `origin`.
    pub fn copy_region_from_slice<T: Texel>(&mut self, origin: [u32; 3], source: &[T], region: Region) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let from = host_end(source, region)?;
        // SAFETY: the region is in bounds, and `source` stays borrowed until the copy has finished.
        self.raw.finished(unsafe { self.copy_linear::<T>(Direction::In, origin, region.extent, from) })
    }

    /// Copies in a buffer view that has as many texels.
    pub fn copy_from<T: Texel>(&mut self, source: &View<'_, T, impl Readable, B>) -> Result<()>
    where
        A: Writable,
    {
        let region = self.packed::<T>(source.len())?;
        source.check_shape(region.extent).and_then(|()| self.copy_region_from([0; 3], source, region))
    }

    /// Copies `region` of a buffer view, or of pitched device memory, to the box at `origin`.
    pub fn copy_region_from<T: Texel>(
        &mut self,
        origin: [u32; 3],
        source: &View<'_, T, impl Readable, B>,
        region: Region,
    ) -> Result<()>
    where
        A: Writable,
    {
        let _joined = self.raw.copying_from(&source.raw)?;
        // SAFETY: the region is in bounds of a view on a joined queue.
        unsafe { self.copy_linear::<T>(Direction::In, origin, region.extent, source.copy_end(region)?) }
    }

    /// Copies in another image view of the same size and format.
    pub fn copy_from_image(&mut self, source: &ImageView<'_, impl Readable, B>) -> Result<()>
    where
        A: Writable,
    {
        let _joined = self.raw.copying_from(&source.raw)?;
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
