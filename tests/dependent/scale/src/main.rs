use cugl::{Auto, Backend, Headless, ReadWrite};

cugl::include_kernels!("scale");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Auto::new(&Headless::new()?)?;
    let kernels = Kernels::load(&device)?;
    let mut numbers = device.buffer_from_slice(&[1f32; 1000])?;

    kernels.scale(1000, &mut numbers.map(ReadWrite)?.view(), 3.0)?;
    assert_eq!(numbers.gl().read()?, [3.0; 1000]);
    Ok(())
}
