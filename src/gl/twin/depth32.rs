//! Copies a twin back to a `DEPTH_COMPONENT32` image, whose values have more precision than the twin's floats.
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
                gl.with_neutral_pixel_state(&PACK, 0, || gl.with_neutral_pixel_state(&UNPACK, 0, transfer))
            })?
        });
        before.delete(gl);
        outcome
    }

    /// Compares the twin with `before` on the host, and writes each run of changed texels. The pixel state must be
    /// neutral.
    fn transfer_changed_depths(&self, gl: CurrentContext<'_>, areas: Areas<'_>, before: &GlImage) -> Result<()> {
        let target = self.transferable(gl).ok_or_else(|| self.out_of_memory())?;
        gl.copy_texels(target, &self.original, 0, target.shape.size);
        for level in areas.levels() {
            let len = self.twin.shape.level_bytes(level) / size_of::<f32>();
            let mut old = zeroed_vec::<f32>(len)?;
            let mut new = zeroed_vec::<f32>(len)?;
            // SAFETY: the pixel state is neutral, and each vector has the level's size.
            unsafe {
                gl.download_level(before, level, old.as_mut_ptr().cast())?;
                gl.download_level(&self.twin, level, new.as_mut_ptr().cast())?;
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
                        // SAFETY: the pixel state is neutral, and `new` has the level's size.
                        unsafe { gl.upload_area(target, area, new.as_mut_ptr().cast()) }?;
                    }
                    x += run + 1;
                }
            }
        }
        self.copy_bits(gl, &self.original, target, areas);
        Ok(())
    }
}

/// Splits an area into its rows.
fn rows(area: Area) -> impl Iterator<Item = Area> {
    let [x, top, front] = area.origin;
    let [width, height, depth] = area.size;
    let row = move |y, z| Area { level: area.level, origin: [x, y, z], size: [width, 1, 1] };
    (front..front + depth).flat_map(move |z| (top..top + height).map(move |y| row(y, z)))
}
