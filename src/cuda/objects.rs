//! Manages a stream's surface and texture objects.
//!
//! An object is created on demand while its image is mapped. At the unmap it is *retired*: no new launch can use it,
//! and it is destroyed once the stream has run the launches that could.

use std::collections::{HashMap, VecDeque};

use super::memory::DeviceStore;
use super::sys::{self, Handle, ResourceDescriptor, TextureDescriptor, out};
use super::{Event, Stream};
use crate::error::{Error, Result};
use crate::types::format::Format;
use crate::types::sampling::Sampling;

/// A texture object if `sampling` is `Some`, and otherwise a surface object.
#[derive(Clone, Copy)]
struct ImageObject {
    sampling: Option<Sampling>,
    handle: u64,
}

impl ImageObject {
    /// # Safety
    /// No kernel will use the object again.
    unsafe fn destroy(self) -> Result<()> {
        // SAFETY: the handle is of this kind, and the caller guarantees that no kernel will use it.
        unsafe {
            if self.sampling.is_some() {
                sys::cuTexObjectDestroy(self.handle)
            } else {
                sys::cuSurfObjectDestroy(self.handle)
            }
        }
    }
}

impl Sampling {
    pub(super) fn descriptor(self, format: Format) -> TextureDescriptor {
        let flags = [
            (self.returns_integers(format), sys::TRSF_READ_AS_INTEGER),
            (self.normalized, sys::TRSF_NORMALIZED_COORDINATES),
            (format == Format::Srgb8Alpha8 && !self.raw, sys::TRSF_SRGB),
        ];
        TextureDescriptor {
            address_modes: [self.addressing as u32; 3],
            filter_mode: self.filter as u32,
            flags: flags.into_iter().filter(|&(set, _)| set).map(|(_, bit)| bit).sum(),
            mipmap_filter_mode: self.mipmaps.unwrap_or_default() as u32,
            levels: [0.0, self.last_level as f32],
            ..TextureDescriptor::default()
        }
    }
}

#[derive(Default)]
pub(super) struct ImageObjects {
    /// The objects that are not retired, by the handle of their CUDA array.
    live: HashMap<u64, Vec<ImageObject>>,
    /// The retired objects, oldest first.
    retired: VecDeque<ImageObject>,
    /// For each unmap, oldest first: how many objects it retired, and an event after their last possible use.
    unmaps: VecDeque<(usize, Event)>,
    /// How many of the newest retired objects have no entry in `unmaps` yet, because creating or recording its event
    /// failed.
    unfenced: usize,
    /// The aligned copies that some linear textures read, by the handle of the texture object.
    copies: HashMap<u64, DeviceStore>,
    /// Empty lists and unused events, kept so that a frame allocates nothing.
    spare_lists: Vec<Vec<ImageObject>>,
    spare_events: Vec<Event>,
}

impl ImageObjects {
    /// Retires the objects of these arrays. They leave `live` at once, because the same handle may mean a different
    /// array at the next map.
    fn retire<'a>(&mut self, arrays: impl IntoIterator<Item = &'a u64>) {
        for mut list in arrays.into_iter().filter_map(|array| self.live.remove(array)) {
            self.unfenced += list.len();
            self.retired.extend(list.drain(..));
            self.spare_lists.push(list);
        }
    }

    /// # Safety
    /// No kernel will use the oldest `count` retired objects again.
    unsafe fn destroy(&mut self, count: usize) -> Result<()> {
        let destroy = |object: ImageObject| {
            let _copy = object.sampling.and_then(|_| self.copies.remove(&object.handle));
            // SAFETY: the caller guarantees that no kernel will use the object.
            unsafe { object.destroy() }
        };
        // Every object is destroyed, even after an error.
        self.retired.drain(..count).map(destroy).fold(Ok(()), Result::and)
    }

    /// Takes ownership of a texture object, and of the copy of memory that it reads, if there is one.
    pub fn insert_texture(&mut self, array: u64, handle: u64, sampling: Sampling, copy: Option<DeviceStore>) {
        let list = self.live.entry(array).or_insert_with(|| self.spare_lists.pop().unwrap_or_default());
        list.push(ImageObject { sampling: Some(sampling), handle });
        self.copies.extend(copy.map(|copy| (handle, copy)));
    }

    pub fn arrays(&self) -> Vec<u64> {
        self.live.keys().copied().collect()
    }
}

impl Stream {
    /// Returns a texture object for `array`, or a surface object if `sampling` is `None`. It is valid until the array
    /// is passed to [`retire_objects`](Self::retire_objects).
    ///
    /// # Safety
    /// `array` is a live CUDA array of this format. It is a mipmapped array if the sampling spans several levels.
    pub(crate) unsafe fn object(&self, array: u64, format: Format, sampling: Option<Sampling>) -> Result<u64> {
        let ImageObjects { live, spare_lists, .. } = &mut *self.objects();
        let list = live.entry(array).or_insert_with(|| spare_lists.pop().unwrap_or_default());
        if let Some(known) = list.iter().find(|known| known.sampling == sampling) {
            return Ok(known.handle);
        }
        self.bind()?;
        let is_chain = sampling.is_some_and(Sampling::is_mipmapped);
        let resource_type = if is_chain { sys::RESOURCE_TYPE_MIPMAPPED_ARRAY } else { sys::RESOURCE_TYPE_ARRAY };
        let resource = ResourceDescriptor { resource_type, array: array as Handle, ..ResourceDescriptor::default() };
        // SAFETY: the descriptors are complete, and the caller guarantees that the array is live.
        let handle = out(|handle| unsafe {
            match sampling {
                Some(sampling) => sys::cuTexObjectCreate(handle, &resource, &sampling.descriptor(format), 0),
                None => sys::cuSurfObjectCreate(handle, &resource),
            }
        })?;
        list.push(ImageObject { sampling, handle });
        Ok(handle)
    }

    /// Retires the objects of `arrays`, and destroys the retired objects whose launches have run.
    pub(crate) fn retire_objects<'a>(&self, arrays: impl IntoIterator<Item = &'a u64>) -> Result<()> {
        let objects = &mut *self.objects();
        objects.retire(arrays);
        if objects.unfenced > 0 {
            let event = match objects.spare_events.pop() {
                Some(event) => event,
                None => self.new_event()?,
            };
            self.record(&event)?;
            objects.unmaps.push_back((std::mem::take(&mut objects.unfenced), event));
        }
        while let Some((_, oldest)) = objects.unmaps.front()
            && self.is_reached(oldest)?
            && let Some((count, event)) = objects.unmaps.pop_front()
        {
            objects.spare_events.push(event);
            // SAFETY: the stream has run every launch that could use these objects.
            unsafe { objects.destroy(count) }?;
        }
        Ok(())
    }

    /// Synchronises the stream, and destroys the objects of `arrays` and all retired ones. Call it before freeing those
    /// arrays, so that no object outlives its memory.
    pub(crate) fn drain(&self, arrays: &[u64]) -> Result<()> {
        let objects = &mut *self.objects();
        objects.retire(arrays);
        let synchronized = self.synchronize();
        if let Err(Error::Capturing { .. } | Error::NotRecordable { .. }) = synchronized {
            return synchronized;
        }
        objects.unfenced = 0;
        objects.spare_events.extend(objects.unmaps.drain(..).map(|(_, event)| event));
        // SAFETY: the stream is idle, or has failed permanently.
        let destroyed = unsafe { objects.destroy(objects.retired.len()) };
        synchronized?;
        destroyed
    }
}
