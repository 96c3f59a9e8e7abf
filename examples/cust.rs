//! Uses a GL buffer with cust: copies a `DeviceBuffer` in, and launches a kernel on the mapped view with `launch!`.
//!
//! `launch!` does not check its arguments. The bindings from `cugl::include_kernels!` do, and they do not need cust.

use cugl::cust::{launch, memory::DeviceBuffer};
use cugl::{Backend, Cuda, Headless, ReadWrite};

const LEN: u32 = 1000;

fn main() -> anyhow::Result<()> {
    let cuda = Cuda::new(&Headless::new()?)?;
    let module = cuda.load_ptx(cugl::include_ptx!("square"))?;
    let mut buffer = cuda.buffer_zeroed::<u32>(LEN as usize)?;

    let mut mapped = buffer.map(ReadWrite)?;
    let mut view = mapped.view();
    view.copy_from_device(&DeviceBuffer::from_slice(&Vec::from_iter(1..=LEN))?)?;
    let stream = view.stream();
    // SAFETY: `square(unsigned *values, unsigned len)` stays within `len`.
    unsafe { launch!(module.square<<<LEN.div_ceil(256), 256, 0, stream>>>(view.as_mut_ptr()?, LEN)) }?;
    mapped.unmap()?;

    let squares = buffer.gl().read()?;
    assert_eq!(squares, Vec::from_iter((1..=LEN).map(|number| number * number)));
    println!("{cuda}: OpenGL reads {LEN} squares, starting {:?}", &squares[..8]);
    Ok(())
}
