//! Surface and texture objects: made on demand while an image is mapped, and destroyed once the GPU is past them.

use std::collections::{HashMap, VecDeque};

use super::memory::DeviceStore;
use super::sys::{self, Handle, ResourceDescriptor, TextureDescriptor, out};
use super::{Event, Stream};
use crate::error::{Error, Result};
use crate::types::format::Format;
use crate::types::sampling::Sampling;

/// A texture object if it has a sampling, else a surface object.
#[derive(Clone, Copy)]
struct ImageObject {
    sampling: Option<Sampling>,
    handle: u64,
}

impl ImageObject {
    /// # Safety
    /// No kernel will use it again.
    unsafe fn destroy(self) -> Result<()> {
        // SAFETY: the handle is of this kind, and the caller vouches that it is idle.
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
            (self.gives_integers(format), sys::TRSF_READ_AS_INTEGER),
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
pub(super) struct Objects {
    /// The objects over each array that has any.
    live: HashMap<u64, Vec<ImageObject>>,
    /// Objects of unmapped images, oldest first.
    retired: VecDeque<ImageObject>,
    /// For each unmap, how many of those are its own, and the event after their last possible use.
    unmaps: VecDeque<(usize, Event)>,
    /// How many of the newest have no such event yet, because making it failed.
    unfenced: usize,
    /// Memory that only one object uses, by its handle.
    copies: HashMap<u64, DeviceStore>,
    /// Kept so that a frame allocates nothing.
    spare_lists: Vec<Vec<ImageObject>>,
    spare_events: Vec<Event>,
}

impl Objects {
    /// An object leaves the live ones at once, as its array may be another at the next map.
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
            // SAFETY: the caller vouches for it.
            unsafe { object.destroy() }
        };
        self.retired.drain(..count).map(destroy).fold(Ok(()), Result::and)
    }

    /// Takes over a texture object, and the memory that is there for it alone.
    pub fn keep(&mut self, array: u64, handle: u64, sampling: Sampling, copy: Option<DeviceStore>) {
        let list = self.live.entry(array).or_insert_with(|| self.spare_lists.pop().unwrap_or_default());
        list.push(ImageObject { sampling: Some(sampling), handle });
        self.copies.extend(copy.map(|copy| (handle, copy)));
    }

    pub fn arrays(&self) -> Vec<u64> {
        self.live.keys().copied().collect()
    }
}

impl Stream {
    /// The object over `array`, which lasts until [`retire_objects`](Self::retire_objects) names the array.
    ///
    /// # Safety
    /// `array` is a live array of this format, and a mipmapped one if the sampling is on a chain of levels.
    pub(crate) unsafe fn object(&self, array: u64, format: Format, sampling: Option<Sampling>) -> Result<u64> {
        let Objects { live, spare_lists, .. } = &mut *self.objects();
        let list = live.entry(array).or_insert_with(|| spare_lists.pop().unwrap_or_default());
        if let Some(known) = list.iter().find(|known| known.sampling == sampling) {
            return Ok(known.handle);
        }
        self.bind()?;
        let is_chain = sampling.is_some_and(Sampling::is_on_chain);
        let resource_type = if is_chain { sys::RESOURCE_TYPE_MIPMAPPED_ARRAY } else { sys::RESOURCE_TYPE_ARRAY };
        let resource = ResourceDescriptor { resource_type, array: array as Handle, ..ResourceDescriptor::default() };
        // SAFETY: the descriptors are complete, and the caller vouches for the array.
        let handle = out(|handle| unsafe {
            match sampling {
                Some(sampling) => sys::cuTexObjectCreate(handle, &resource, &sampling.descriptor(format), 0),
                None => sys::cuSurfObjectCreate(handle, &resource),
            }
        })?;
        list.push(ImageObject { sampling, handle });
        Ok(handle)
    }

    /// Schedules the objects over `arrays` for destruction after the work queued so far, and destroys those now due.
    pub(crate) fn retire_objects<'a>(&self, arrays: impl IntoIterator<Item = &'a u64>) -> Result<()> {
        let objects = &mut *self.objects();
        objects.retire(arrays);
        if objects.unfenced > 0 {
            let event = objects.spare_events.pop().map_or_else(|| self.new_event(), Ok)?;
            self.record(&event)?;
            objects.unmaps.push_back((std::mem::take(&mut objects.unfenced), event));
        }
        while objects.unmaps.front().map_or(Ok(false), |(_, event)| self.is_reached(event))?
            && let Some((count, event)) = objects.unmaps.pop_front()
        {
            objects.spare_events.push(event);
            // SAFETY: the stream is past every launch that could have these objects.
            unsafe { objects.destroy(count) }?;
        }
        Ok(())
    }

    /// Waits for the stream and destroys the objects over `arrays`, so that nothing outlasts memory that is to be freed.
    pub(crate) fn drain(&self, arrays: &[u64]) -> Result<()> {
        let objects = &mut *self.objects();
        objects.retire(arrays);
        let idle = self.synchronize();
        if let Err(Error::Capturing { .. } | Error::NotRecordable { .. }) = idle {
            return idle;
        }
        objects.unfenced = 0;
        objects.spare_events.extend(objects.unmaps.drain(..).map(|(_, event)| event));
        // SAFETY: the stream is idle, or has failed for good.
        idle.and(unsafe { objects.destroy(objects.retired.len()) })
    }
}
