//! Doubles the numbers in an OpenGL buffer: on the GPU with `--features cuda`, and otherwise on the CPU.

#[cfg(not(feature = "cuda"))]
use cugl::Cpu as Device;
#[cfg(feature = "cuda")]
use cugl::Cuda as Device;
use cugl::{Backend, Headless, ReadWrite, double_exponent};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::new(&Headless::new()?)?;
    let numbers: Vec<f32> = (1..=128u8).map(f32::from).collect();
    let mut buffer = device.buffer_from_slice(&numbers)?;

    let mut mapped = buffer.map(ReadWrite)?; // From here, using `buffer` in OpenGL does not compile.
    double_exponent(mapped.view())?;
    mapped.unmap()?;

    let doubled = buffer.gl().read()?;
    assert_eq!(doubled, Vec::from_iter((2..=256u16).step_by(2).map(f32::from)));
    println!("{device}: {doubled:?}");
    Ok(())
}
