use cugl::{Backend, Cuda, Headless, ReadWrite, cust::launch};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cuda = Cuda::new(&Headless::new()?)?;
    let module = cuda.load_ptx(include_str!(concat!(env!("OUT_DIR"), "/scale.ptx")))?;
    let mut numbers = cuda.buffer_from_slice(&[1f32; 1000])?;

    let mut mapped = numbers.map(ReadWrite)?;
    let mut view = mapped.view();
    let (stream, blocks) = (view.stream(), view.len().div_ceil(256) as u32);
    // SAFETY: the arguments match `scale`, which stays within `len`.
    unsafe { launch!(module.scale<<<blocks, 256, 0, stream>>>(view.as_mut_ptr()?, view.len(), 3f32)) }?;
    mapped.unmap()?;

    assert_eq!(numbers.gl().read()?, [3.0; 1000]);
    Ok(())
}
