//! Launches the kernel in `kernels/demo.cu`, or does the same on the CPU.

use cugl::{Natives, ReadWrite, Result, View};

use crate::spiral::octaves;

cugl::kernels! {
    pub struct Swirl {
        fn swirl(points: &mut [[f32; 4]], tangent: f32, sine: f32, reach: f32);
    }
}

impl Swirl {
    /// Turns each point about its centre by `angle`, and takes it inwards if that centre is beyond `reach`.
    pub fn run(&self, points: View<'_, [f32; 4], ReadWrite>, angle: f32, reach: f32) -> Result<()> {
        let (tangent, sine) = ((angle / 2.0).tan(), angle.sin());
        match cugl::native(points)? {
            // SAFETY: the kernel stays within its slice.
            Natives::Cuda(mut points) => unsafe { self.swirl(points.len(), &mut points, tangent, sine, reach) },
            Natives::Cpu(mut points) => {
                for (index, point) in points.as_mut_slice()?.iter_mut().enumerate() {
                    let [x, y, dx, dy] = point;
                    *dx -= tangent * *dy;
                    *dy += sine * *dx;
                    *dx -= tangent * *dy;
                    if *x * *x + *y * *y > reach * reach {
                        *point = point.map(|coordinate| coordinate / (1 << octaves(index)) as f32);
                    }
                }
                Ok(())
            }
        }
    }
}
