//! Launches the kernel in `kernels/composite.cu`.

use cugl::{ImageView, ReadOnly, Result, WriteDiscard};

use crate::{DISTANCE, FAR, NEAR, ZOOM};

/// The cloud lies within this distance of the plane through the origin.
const REACH: f32 = 1.2;

cugl::include_kernels!("composite");

impl Kernels {
    /// Gathers the cloud in front of each depth, in so many steps. The images are of one size, R32F and RGBA32F.
    pub fn gather(
        &self,
        depth: ImageView<'_, ReadOnly>,
        mut mist: ImageView<'_, WriteDiscard>,
        steps: f32,
        time: f32,
    ) -> Result<()> {
        let view = View {
            distance: DISTANCE,
            near: NEAR,
            far: FAR,
            zoom: ZOOM,
            reach: REACH,
            step: 2.0 * REACH / steps,
            time,
        };
        // SAFETY: the kernel touches only its images.
        unsafe { self.march(mist.size(), &depth, &mut mist, view) }
    }
}
