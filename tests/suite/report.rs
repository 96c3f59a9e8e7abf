//! Headless contexts, and the report on a host.

use cugl::{Error, Headless};

#[test]
fn a_headless_device_can_be_chosen() {
    let count = Headless::devices().unwrap().len();
    assert!((0..count).any(|index| Headless::with_device(index).is_ok()));
    assert_fails!(Headless::with_device(count), Error::NoSuchDevice { api: "EGL", .. });
}

#[cfg(not(feature = "cuda"))]
#[test]
fn without_cuda_the_report_tries_the_cpu_and_says_so() {
    let gl = Headless::new().unwrap();
    let report = cugl::Report::new(&gl).unwrap();
    assert_eq!(report.gl_renderer, glium::backend::Facade::get_context(&gl).get_opengl_renderer_string());
    assert_eq!(report.round_trip.as_deref().unwrap(), "CPU");
    let text = report.to_string();
    assert!(
        [&report.gl_vendor, &report.gl_version, "passed", "--features cuda"].iter().all(|part| text.contains(part)),
        "{text}"
    );
}
