//! Writes back to a `DEPTH_COMPONENT32` image, whose values have more bits than the floats of its twin.
//!
//! Writing every float back would round depths that nobody changed. So the image is fetched once more, into a second
//! twin, and only the texels in which the two twins differ are written.

use super::{Areas, TwinTexture};
use crate::error::Result;
use crate::gl::CurrentContext;
use crate::gl::image::{Area, GlImage};
use crate::gl::state::{PACK, UNPACK};
use crate::host::zeroed_vec;

impl TwinTexture {
    pub(super) fn send_changed_depths(&self, gl: CurrentContext<'_>, areas: Areas<'_>) -> Result<()> {
        let before = Self::for_image(gl, self.original)?;
        let outcome = before.fetch(gl).and_then(|()| {
            if gl.attempt(|| self.send_depth(gl, areas, Some(&before.twin))) {
                return Ok(());
            }
            let transfer = || self.transfer_changed_depths(gl, areas, &before.twin);
            gl.checked("copy a twin to its image", self.twin.shape.level_bytes(0), || {
                gl.with_plain_pixels(&PACK, 0, || gl.with_plain_pixels(&UNPACK, 0, transfer))
            })?
        });
        before.delete(gl);
        outcome
    }

    /// Compares the twin with `before` on the host, and writes each run of changed texels. Pixels are plain.
    fn transfer_changed_depths(&self, gl: CurrentContext<'_>, areas: Areas<'_>, before: &GlImage) -> Result<()> {
        let target = self.transferable(gl).ok_or_else(|| self.no_memory())?;
        gl.copy_texels(target, &self.original, 0, target.shape.size);
        for level in areas.levels() {
            let len = self.twin.shape.level_bytes(level) / size_of::<f32>();
            let mut old = zeroed_vec::<f32>(len)?;
            let mut new = zeroed_vec::<f32>(len)?;
            // SAFETY: pixels are plain, and each vector has the level's size.
            unsafe {
                gl.get_level(before, level, old.as_mut_ptr().cast())?;
                gl.get_level(&self.twin, level, new.as_mut_ptr().cast())?;
            }
            let [width, height, _] = self.twin.shape.level_size(level).map(|side| side as usize);
            for row in areas.in_level(level).flat_map(rows) {
                let [left, y, z] = row.origin;
                let start = width * (y as usize + height * z as usize);
                let end = left + row.size[0];
                let mut x = left;
                while x < end {
                    let is_changed = |x: &u32| old[start + *x as usize] != new[start + *x as usize];
                    let run = (x..end).take_while(is_changed).count() as u32;
                    if run > 0 {
                        let area = Area { level, origin: [x, y, z], size: [run, 1, 1] };
                        // SAFETY: as above.
                        unsafe { gl.put_area(target, area, new.as_mut_ptr().cast()) }?;
                    }
                    x += run + 1;
                }
            }
        }
        self.copy_bits(gl, &self.original, target, areas);
        Ok(())
    }
}

/// Each row of an area, as an area of its own.
fn rows(area: Area) -> impl Iterator<Item = Area> {
    let [x, top, front] = area.origin;
    let [width, height, depth] = area.size;
    let row = move |y, z| Area { level: area.level, origin: [x, y, z], size: [width, 1, 1] };
    (front..front + depth).flat_map(move |z| (top..top + height).map(move |y| row(y, z)))
}
