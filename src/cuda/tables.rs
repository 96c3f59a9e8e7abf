//! Texture objects over linear memory, each made for one launch.

use super::Stream;
use super::memory::{DeviceStore, channel_format};
use super::sys::{self, ResourceDescriptor, out};
use crate::copy::{CopyEnd, Space};
use crate::error::Result;
use crate::types::launch::{LinearTexture, TextureLookup};
use crate::types::object::Storage;
use crate::types::region::Region;
use crate::types::sampling::Addressing;

/// Where a texture may start, and what its rows are a multiple of, on every GPU.
const START: u64 = 512;
const PITCH: usize = 32;

/// Stands for the array of those objects, which have none.
const NO_ARRAY: u64 = 0;

impl Stream {
    /// The object lasts until [`retire_tables`](Self::retire_tables), and reads what the memory holds by then.
    ///
    /// # Safety
    /// The address has the table's bytes, for work on this stream.
    pub(crate) unsafe fn table(&self, address: u64, table: LinearTexture) -> Result<u64> {
        self.bind()?;
        self.check_uncaptured("give a buffer to a kernel as a texture")?;
        let (bytes, pitch) = (table.bytes(), table.bytes().next_multiple_of(PITCH));
        let copy = (!address.is_multiple_of(START))
            .then(|| DeviceStore::new(self, &Storage::Buffer { bytes: pitch }))
            .transpose()?;
        let start = copy.as_ref().map_or(address, |copy| copy.handles()[0]);

        let mut resource = ResourceDescriptor { array: start as _, ..ResourceDescriptor::default() };
        let mut sampling = table.sampling.descriptor(table.format);
        resource.rest[0] = u64::from(channel_format(table.format)) | (table.format.channels() as u64) << 32;
        if table.lookup == TextureLookup::Fetch {
            (resource.resource_type, resource.rest[1]) = (sys::RESOURCE_TYPE_LINEAR, bytes as u64);
        } else {
            // Linear memory is filtered only as rows, and `tex1D` is a 2-D lookup at the edge of the first.
            resource.resource_type = sys::RESOURCE_TYPE_PITCH2D;
            resource.rest[1..4].copy_from_slice(&[table.len.into(), 1, pitch as u64]);
            if table.lookup == TextureLookup::Row {
                sampling.address_modes[1] = Addressing::Clamp as u32;
            }
        }
        // SAFETY: the descriptors are complete, and the caller vouches for the memory.
        let handle = out(|handle| unsafe { sys::cuTexObjectCreate(handle, &resource, &sampling, 0) })?;
        self.objects().keep(NO_ARRAY, handle, table.sampling, copy);
        if start != address {
            let row = Region::new([0; 3], [bytes, 1, 1]).within(bytes)?;
            let [to, from] = [start, address].map(|at| CopyEnd::region::<u8>(Space::Linear, at, &row));
            // SAFETY: both have these bytes, and the copy is kept until the stream is past its last use.
            unsafe { self.copy(to, from, [bytes, 1, 1]) }?;
        }
        Ok(handle)
    }

    /// Follows the launch that uses them.
    pub(crate) fn retire_tables(&self) -> Result<()> {
        self.retire_objects(&[NO_ARRAY])
    }
}
