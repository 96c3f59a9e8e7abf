//! Uses a GL buffer with cudarc: copies a slice in, launches a kernel on the mapped view, and copies the result out.
//!
//! cudarc works on a stream of its own. cugl orders the two streams, so nothing here synchronises by hand.

use cugl::cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cugl::cudarc::nvrtc::Ptx;
use cugl::{Backend, Cuda, Headless, ReadWrite};

const LEN: u32 = 1000;

fn main() -> anyhow::Result<()> {
    env_logger::init();
    let cuda = Cuda::new(&Headless::new()?)?;
    let mut buffer = cuda.buffer_zeroed::<u32>(LEN as usize)?;

    let context = CudaContext::new(cuda.device().ordinal)?;
    let stream = context.new_stream()?;
    // A driver may refuse PTX from a newer nvcc, and cudarc has no fallback, so this loads the checked-in PTX.
    let module = context.load_module(Ptx::from_src(include_str!("kernels/portable/square.ptx")))?;
    let square = module.load_function("square")?;
    let input = stream.clone_htod(&Vec::from_iter(1..=LEN))?;
    let mut output = stream.alloc_zeros::<u32>(LEN as usize)?;

    let mut mapped = buffer.map(ReadWrite)?;
    let mut view = mapped.view();
    view.copy_from_cudarc(&input)?;
    // SAFETY: only `stream` uses the view, and `square(unsigned *values, unsigned len)` stays within `len`.
    unsafe {
        view.with_cudarc_mut(&stream, |mut values| {
            stream.launch_builder(&square).arg(&mut values).arg(&LEN).launch(LaunchConfig::for_num_elems(LEN))
        })
    }??;
    view.copy_to_cudarc(&mut output)?;
    mapped.unmap()?;

    let squares: Vec<u32> = (1..=LEN).map(|number| number * number).collect();
    assert_eq!(buffer.gl().read()?, squares);
    assert_eq!(stream.clone_dtoh(&output)?, squares);
    println!("{cuda}: OpenGL and cudarc both read {LEN} squares, starting {:?}", &squares[..8]);
    Ok(())
}
