//! Checks `Headless` contexts, and the `Report` that describes a host.

use cugl::{Error, Headless};
use glium::uniforms::UniformBuffer;

use crate::contexts::{API, current};

#[test]
fn a_headless_device_can_be_chosen() {
    let count = Headless::devices().unwrap().len();
    assert!((0..count).any(|index| Headless::with_device(index).is_ok()));
    assert_fails!(Headless::with_device(count), Error::NoSuchDevice { api: API, .. });
}

#[test]
fn headless_contexts_take_turns_on_several_threads_at_once() {
    let work = || {
        let buffers = [1u32, 2, 3].map(|value| UniformBuffer::new(&Headless::new().unwrap(), value).unwrap());
        buffers.each_ref().map(|buffer| buffer.read().unwrap())
    };
    for thread in [work; 4].map(std::thread::spawn) {
        assert_eq!(thread.join().unwrap(), [1, 2, 3]);
    }
}

#[test]
fn a_headless_context_finds_functions_without_becoming_current() {
    let first = Headless::new().unwrap();
    let second = Headless::new().unwrap();
    let finds = || [c"glFinish", c"glCreateBuffers"].iter().all(|name| !first.get_proc_address(name).is_null());
    let before = current();
    assert!(before != 0 && finds() && current() == before);
    drop(second);
    assert!(finds() && current() == 0);
}

#[test]
fn a_report_describes_the_context_and_says_why_it_is_on_the_cpu() {
    let gl = Headless::new().unwrap();
    let report = cugl::Report::of(&cugl::Cpu::new(&gl).unwrap().into()).unwrap();
    assert_eq!(report.gl_renderer, glium::backend::Facade::get_context(&gl).get_opengl_renderer_string());
    assert_eq!(report.round_trip.as_deref().unwrap(), "CPU");
    let text = report.to_string();
    let parts = [&report.gl_vendor, &report.gl_version, "passed", "the program chose the CPU"];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}
