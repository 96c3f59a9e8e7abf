//! Texture objects over linear memory, for a kernel that takes a buffer as a texture. Each lasts for one launch.

use super::Stream;
use super::memory::{DeviceStore, channel_format};
use super::sys::{self, ResourceDescriptor, out};
use crate::copy::{CopyEnd, Space};
use crate::error::Result;
use crate::types::launch::{LinearTexture, TextureLookup};
use crate::types::object::Storage;
use crate::types::region::Region;
use crate::types::sampling::Addressing;

/// The alignments of a texture's address and of its row pitch, in bytes, that every GPU accepts.
const ADDRESS_ALIGNMENT: u64 = 512;
const PITCH_ALIGNMENT: usize = 32;

/// The stream lists its texture objects by CUDA array. Those over linear memory have none, and are listed under this
/// key.
const NO_ARRAY: u64 = 0;

impl Stream {
    /// Creates a texture object for the next launch, which is valid until [`retire_linear_textures`](Self::retire_linear_textures). If
    /// `address` is not aligned for a texture, the object reads a copy that is queued here.
    ///
    /// # Safety
    /// The texture's bytes at `address` are valid for work on this stream.
    pub(crate) unsafe fn table(&self, address: u64, texture: LinearTexture) -> Result<u64> {
        self.bind()?;
        self.check_uncaptured("pass a buffer to a kernel as a texture")?;
        let bytes = texture.bytes();
        let pitch = bytes.next_multiple_of(PITCH_ALIGNMENT);
        let copy = if address.is_multiple_of(ADDRESS_ALIGNMENT) {
            None
        } else {
            Some(DeviceStore::new(self, &Storage::Buffer { bytes: pitch })?)
        };
        let start = copy.as_ref().map_or(address, |copy| copy.handles()[0]);

        let mut resource = ResourceDescriptor { array: start as _, ..ResourceDescriptor::default() };
        let mut sampling = texture.sampling.descriptor(texture.format);
        resource.rest[0] = u64::from(channel_format(texture.format)) | (texture.format.channels() as u64) << 32;
        if texture.lookup == TextureLookup::Fetch {
            resource.resource_type = sys::RESOURCE_TYPE_LINEAR;
            resource.rest[1] = bytes as u64;
        } else {
            // CUDA filters linear memory only as a pitched 2D resource, so this is one with a single row.
            resource.resource_type = sys::RESOURCE_TYPE_PITCH2D;
            resource.rest[1..4].copy_from_slice(&[texture.len.into(), 1, pitch as u64]);
            if texture.lookup == TextureLookup::Row {
                // `tex1D` is a 2D lookup at the edge of that row, which must not blend with a border.
                sampling.address_modes[1] = Addressing::Clamp as u32;
            }
        }
        // SAFETY: the descriptors are complete, and the caller guarantees that the memory is valid.
        let handle = out(|handle| unsafe { sys::cuTexObjectCreate(handle, &resource, &sampling, 0) })?;
        self.objects().insert_texture(NO_ARRAY, handle, texture.sampling, copy);
        if start != address {
            let row = Region::new([0; 3], [bytes, 1, 1]).within(bytes)?;
            let [to, from] = [start, address].map(|base| CopyEnd::region::<u8>(Space::Linear, base, &row));
            // SAFETY: both ends have `bytes` bytes, and the copy is kept until the stream has run its last use.
            unsafe { self.copy(to, from, [bytes, 1, 1]) }?;
        }
        Ok(handle)
    }

    /// Retires the objects that [`table`](Self::table) created. Call it after the launch that uses them.
    pub(crate) fn retire_linear_textures(&self) -> Result<()> {
        self.retire_objects(&[NO_ARRAY])
    }
}
