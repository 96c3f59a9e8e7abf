//! Shows an array in a window, from inside the loop that computes it.

const WIDTH: usize = 960;
const HEIGHT: usize = 540;

fn main() -> cugl::Result<()> {
    let mut viewer = cugl::Viewer::open("ripples")?;
    let (mut field, start) = (vec![0f32; WIDTH * HEIGHT], std::time::Instant::now());

    // A view or an array on the GPU, or a tensor, goes in the same place as `field`.
    while viewer.show(&field, [WIDTH, HEIGHT])? {
        let time = start.elapsed().as_secs_f32();
        for (at, value) in field.iter_mut().enumerate() {
            let (x, y) = ((at % WIDTH) as f32, (at / WIDTH) as f32);
            let wave = |from_x: f32| ((x - from_x).hypot(y - 270.0) / 6.0 - 5.0 * time).sin();
            *value = wave(400.0) + wave(560.0);
        }
    }
    Ok(())
}
