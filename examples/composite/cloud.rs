//! Launches the kernel in `kernels/composite.cu`.

use cugl::{ImageView, ReadOnly, Result, WriteDiscard};

use crate::{DISTANCE, FAR, NEAR, ZOOM};

/// Half the depth of the cloud, which is centred on the origin.
const REACH: f32 = 1.2;

cugl::include_kernels!("composite");

impl Kernels {
    /// Marches a ray through the cloud for each texel, in up to `steps` steps, and stops at the depth that OpenGL drew.
    /// `depth` is R32F and `mist` is RGBA32F, and they must have the same size.
    pub fn render_cloud(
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
        self.march(mist.size(), &depth, &mut mist, view)
    }
}
