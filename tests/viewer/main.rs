//! Checks `Viewer`, off screen and in a window, on whichever backend the machine has.
//!
//! The ignored tests move the mouse and press keys, so give them an X server of their own, of 1280 × 720 or more, with
//! no window manager. `scripts/test cpu` does.

#![cfg(target_os = "linux")]

mod desk;

use std::process::Command;

use cugl::viewer::{Button, Event};
use cugl::{ArrayLayout, Auto, Backend, Cpu, Error, Headless, Plane, ReadOnly, Style, Viewer, YCbCr};
use cugl::{Format, ReadWrite};
use desk::{ARROW_UP, Desk, ESCAPE, LOGO, eventually};
use x11rb::protocol::xproto::ConnectionExt;

const BACKGROUND: [u8; 3] = [32; 3];
const VIRIDIS: [[u8; 3]; 2] = [[68, 1, 84], [253, 231, 37]];

/// Four pixels by two.
const STEPS: [u8; 8] = [10, 40, 70, 100, 130, 160, 190, 220];

fn saved(viewer: &mut Viewer) -> image::RgbaImage {
    let file = tempfile::NamedTempFile::with_suffix(".png").unwrap();
    viewer.save(file.path()).unwrap();
    image::open(file.path()).unwrap().into()
}

#[test]
fn off_screen_it_follows_sources_sizes_and_types() {
    let gl = Headless::new().unwrap();
    let mut viewer = Viewer::off_screen().unwrap();
    assert!(viewer.save("unwritten.png").unwrap_err().to_string().contains("no picture"));
    assert!(viewer.show(&STEPS, [4, 2]).unwrap());
    assert_eq!(saved(&mut viewer).into_raw(), STEPS.map(|gray| [gray, gray, gray, 255]).as_flattened());

    let mut array = Auto::new(&gl).unwrap().array::<f64>(2).unwrap();
    array.view().copy_from_slice(&[-1e300, 5.0]).unwrap();
    viewer.show(&array, [1, 2]).unwrap();
    // The viewer has its own copy.
    array.view().fill(0.0).unwrap();
    drop(array);
    let picture = saved(&mut viewer);
    assert_eq!([0, 1].map(|y| picture[(0, y)].0[..3].to_vec()), VIRIDIS);

    let mut buffer = Cpu::new(&gl).unwrap().buffer_from_slice(&[81u8, 90, 81, 240]).unwrap();
    let red = ArrayLayout::yuyv([2, 1], Plane { offset: 0, pitch: 4 }, YCbCr::Bt601);
    viewer.show(&buffer.map(ReadOnly).unwrap().view(), red).unwrap();
    assert_eq!(saved(&mut viewer).into_raw(), [254, 0, 0, 255].repeat(2));

    viewer.set_style(Style::new().range(0.0, 5.0)).unwrap();
    viewer.show(&vec![1i16, 4, 5], [1, 1, 3]).unwrap();
    let refused = viewer.show(&STEPS, [3, 3]).unwrap_err();
    assert!(matches!(refused, Error::OutOfBounds { .. }) && refused.to_string().contains("0..9"), "{refused}");
    assert!(viewer.save("/no/such/folder.png").unwrap_err().to_string().contains("/no/such"));
    assert_eq!(saved(&mut viewer).into_raw(), [51, 204, 255, 255]);
    viewer.wait().unwrap();
}

/// Shows each of 200 steps, on the host and on the backend, after a few large arrays.
fn ends_on_the_last_step(viewer: &mut Viewer, mut check: impl FnMut(&mut Viewer, u8)) {
    let mut array = Auto::new(&Headless::new().unwrap()).unwrap().array::<u8>(256 * 256).unwrap();
    (0..3).for_each(|_| assert!(viewer.show(&vec![0u8; 2000 * 2000], [2000, 2000]).unwrap()));
    for last in [200, 201] {
        for step in 1..=last {
            array.view().fill(step).unwrap();
            let shown =
                if last == 200 { viewer.show(&[step; 256 * 256], [256, 256]) } else { viewer.show(&array, [256, 256]) };
            assert!(shown.unwrap());
        }
        check(viewer, last);
    }
}

#[test]
fn it_saves_the_last_array_of_a_fast_loop() {
    ends_on_the_last_step(&mut Viewer::off_screen().unwrap(), |viewer, last| {
        assert_eq!(saved(viewer)[(255, 255)][0], last)
    });
}

#[test]
#[ignore = "needs an X server of its own"]
fn the_window_ends_on_the_last_array_of_a_fast_loop() {
    let (desk, mut viewer) = (Desk::new(), Viewer::open("last").unwrap());
    let window = desk.window("last", 0, [100, 100]);
    ends_on_the_last_step(&mut viewer, |_, last| window.shows([([50, 50], [last; 3])]));

    // A paused window wants no frames. A closed one wants a frame, so that the app calls `show` and learns that it
    // closed.
    eventually(|| viewer.wants_frame(), |&is_wanted| is_wanted);
    window.press(' ');
    window.says("paused");
    assert!(viewer.show(&[0u8], [1, 1]).unwrap() && !viewer.wants_frame());
    window.press(ESCAPE);
    eventually(|| viewer.wants_frame(), |&is_wanted| is_wanted);
    assert!(!viewer.show(&[0u8], [1, 1]).unwrap());
}

#[test]
fn a_refused_array_or_style_leaves_the_picture() {
    let mut viewer = Viewer::off_screen().unwrap();
    let mut array = Cpu::new(&Headless::new().unwrap()).unwrap().array::<u8>(8).unwrap();
    viewer.show(&[9u8], [1, 1]).unwrap();
    let sheared = viewer.show(&array.view().with_shape([4, 2]).unwrap(), [2, 4]).unwrap_err();
    assert!(["4 x 2", "2 x 4"].iter().all(|shape| sheared.to_string().contains(shape)), "{sheared}");
    for size in [[100_000, 1, 1], [1, 1 << 40, 1]] {
        assert!(matches!(viewer.show(&[0u8], ArrayLayout::strided(size, [0; 3])), Err(Error::TooLarge { .. })));
    }
    assert!(viewer.set_style(Style::new().range(-1.0, 1.0).logarithmic(true)).is_err());
    assert_eq!(saved(&mut viewer).into_raw(), [9, 9, 9, 255]);
}

/// The process exits while the viewer's thread is somewhere in its first draw.
#[test]
#[ignore = "needs an X server of its own"]
fn the_process_may_exit_at_any_moment() {
    if let Ok(delay) = std::env::var("CUGL_TEST_DELAY") {
        let mut viewer = Viewer::open("exit").unwrap();
        viewer.show(&vec![1f32; 640 * 480], [640, 480]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(delay.parse().unwrap()));
        std::process::exit(0);
    }
    // The child processes' windows would intercept another test's clicks.
    let _desk = Desk::new();
    for delay in (0..12u32).map(|step| step * step) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output =
            command.args(["--include-ignored", "exit_at_any"]).env("CUGL_TEST_DELAY", delay.to_string()).output();
        assert!(output.as_ref().is_ok_and(|output| output.status.success()), "after {delay} ms: {output:?}");
    }
}

/// Runs the test that matches `name` in a child process. `prepare` must change the environment so that the test can
/// tell that it is the child.
fn rerun_in_child(name: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output =
        prepare(command.args(["--include-ignored", name])).stderr(std::process::Stdio::inherit()).output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[test]
fn with_no_display_it_says_so() {
    const DISPLAYS: [&str; 3] = ["DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"];
    if DISPLAYS.iter().any(|name| std::env::var_os(name).is_some()) {
        return rerun_in_child("with_no_display", |command| DISPLAYS.iter().fold(command, Command::env_remove));
    }
    for _ in 0..2 {
        let error = Viewer::open("nowhere").unwrap_err();
        assert!(matches!(error, Error::NoDisplay { .. }) && error.to_string().contains("off_screen"), "{error}");
    }
}

#[test]
#[ignore = "needs an X server of its own"]
fn the_mouse_zooms_pans_and_reads_values() {
    let (desk, mut viewer) = (Desk::new(), Viewer::open("mouse").unwrap());
    let mut array = Auto::new(&Headless::new().unwrap()).unwrap().array::<u8>(8).unwrap();
    array.view().copy_from_slice(&STEPS).unwrap();
    viewer.show(&array, [4, 2]).unwrap();
    // Each pixel of the array is 100 wide, and there is a margin of 50 above and below.
    let window = desk.window("mouse", 0, [400, 300]);
    let fitted = [([0, 49], BACKGROUND), ([99, 50], [10; 3]), ([100, 149], [40; 3]), ([399, 150], [220; 3])];
    window.shows(fitted);
    window.point([250, 200]);
    window.says("4 x 2 x 1 u8 | 0 to 255 | (2, 1) = 190");

    // Four notches double the size, and the edge that is under the cursor stays there.
    window.point([100, 150]);
    (0..4).for_each(|_| desk.wheel_up());
    window.shows([([99, 0], [10; 3]), ([100, 149], [40; 3]), ([299, 150], [160; 3]), ([300, 299], [190; 3])]);
    desk.button(1, true);
    window.point([330, 170]);
    desk.button(1, false);
    window.shows([([129, 0], BACKGROUND), ([130, 169], [10; 3]), ([330, 170], [160; 3])]);
    window.point([131, 100]);
    window.says("(0, 0) = 10");
    window.keep("viewer_zoomed.png");
    window.press('f');
    window.shows(fitted);
}

#[test]
#[ignore = "needs an X server of its own"]
fn a_reduced_picture_is_averaged() {
    let desk = Desk::new();
    let mut viewer = Viewer::open("reduced").unwrap();
    let checks: Vec<u8> = (0..1024 * 1024).map(|at| if (at + at / 1024) % 2 == 0 { 0 } else { 200 }).collect();
    viewer.show(&checks, [1024, 1024]).unwrap();
    let window = desk.window("reduced", 0, [300, 300]);
    let darkest_and_brightest =
        || window.picture().iter().fold([255, 0], |[low, high], &it| [it.min(low), it.max(high)]);
    eventually(darkest_and_brightest, |&[low, high]| low >= 99 && high <= 101);
    // The value is the array's, not the average.
    window.point([150, 150]);
    window.says("(513, 513) = 0");
}

#[test]
#[ignore = "needs an X server of its own"]
fn the_keys_pause_recolor_fix_the_range_save_and_close() {
    let desk = Desk::new();
    let mut viewer = Viewer::open("keys").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let window = desk.window("keys", 0, [200, 100]);
    let halves = |[left, right]: [[u8; 3]; 2]| window.shows([([50, 50], left), ([150, 50], right)]);
    viewer.show(&[-0.25f32, 1e10], [2, 1]).unwrap();
    halves(VIRIDIS);
    window.point([50, 50]);
    window.says("f32 | -0.25 to 10000000000 (auto) | (0, 0) = -0.25");

    window.press(' ');
    window.says("paused");
    viewer.show(&[5f32, 0.0], [2, 1]).unwrap();
    (0..3).for_each(|_| window.press('c'));
    halves([[0; 3], [255; 3]]);
    window.press(' ');
    halves([[255; 3], [0; 3]]);

    window.press('a');
    window.says("0 to 5 |");
    viewer.show(&[1f32, 4.0], [2, 1]).unwrap();
    halves([[51; 3], [204; 3]]);
    let before = std::env::current_dir().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    for name in ["cugl-1.png", "cugl-2.png"] {
        window.press('s');
        window.says(name);
        assert_eq!(image::open(name).unwrap().as_bytes(), [51, 51, 51, 255, 204, 204, 204, 255]);
    }
    std::env::set_current_dir(before).unwrap();
    window.press('a');
    window.says("1 to 4 (auto)");

    let waiting = std::thread::spawn(|| viewer.wait());
    halves([[0; 3], [255; 3]]);
    assert!(!waiting.is_finished());
    window.press(ESCAPE);
    waiting.join().unwrap().unwrap();
}

#[test]
#[ignore = "needs an X server of its own"]
fn it_survives_resizing_hiding_and_a_new_scale_factor() {
    let (desk, mut viewer) = (Desk::new(), Viewer::open("sturdy").unwrap());
    let window = desk.window("sturdy", 0, [1, 1]);
    viewer.show(&STEPS, [4, 2]).unwrap();
    window.says("4 x 2");
    window.resize([200, 100]);
    window.shows([([49, 0], [10; 3]), ([150, 99], [220; 3])]);

    // This is what a window manager does to minimise a window.
    desk.x.unmap_window(window.id).unwrap().check().unwrap();
    for gray in 0..=90u8 {
        assert!(viewer.show(&[gray, 7], [2, 1]).unwrap());
    }
    window.says("2 x 1");
    desk.x.map_window(window.id).unwrap().check().unwrap();
    window.shows([([99, 0], [90; 3]), ([100, 99], [7; 3])]);

    desk.set_dpi(192);
    eventually(|| window.size(), |&size| size == [400, 200]);
    window.shows([([199, 0], [90; 3]), ([200, 199], [7; 3])]);
    window.point([210, 10]);
    window.says("(1, 0) = 7");

    viewer.show(&[0u8; 0], [0, 0]).unwrap();
    window.shows([([199, 0], BACKGROUND)]);
    viewer.show(&[33u8], [1, 1]).unwrap();
    window.shows([([199, 0], [33; 3])]);
    desk.set_dpi(96);
    eventually(|| window.size(), |&size| size == [200, 100]);
}

#[test]
#[ignore = "needs an X server of its own"]
fn several_are_open_at_once_and_close_apart() {
    let (desk, mut first) = (Desk::new(), Viewer::open("first").unwrap());
    let mut second = std::thread::spawn(|| Viewer::open("second")).join().unwrap().unwrap();
    let left = desk.window("first", 0, [100, 100]);
    let right = desk.window("second", 200, [100, 100]);
    assert!(first.show(&[1u8, 2, 3], [1, 1, 3]).unwrap() && second.show(&[4u8, 5, 6], [1, 1, 3]).unwrap());
    left.shows([([50, 50], [1, 2, 3])]);
    right.shows([([50, 50], [4, 5, 6])]);

    left.press(ESCAPE);
    eventually(|| first.show(&[0u8], [1, 1]).unwrap(), |is_open| !is_open);
    assert!(second.show(&[9u8], [1, 1]).unwrap());
    right.shows([([50, 50], [9; 3])]);
    drop(second);
    eventually(|| [desk.find("first"), desk.find("second")], |windows| *windows == [None; 2]);
}

#[test]
#[ignore = "needs an X server of its own"]
fn the_picture_stays_after_what_cannot_be_drawn() {
    let desk = Desk::new();
    let mut viewer = Viewer::open("too wide").unwrap();
    let window = desk.window("too wide", 0, [100, 100]);
    viewer.show(&[9u8], [1, 1]).unwrap();
    assert!(matches!(viewer.show(&vec![0u8; 100_000], [100_000, 1]), Err(Error::TooLarge { asked: 100_000, .. })));
    assert!(matches!(viewer.set_style(Style::new().range(1.0, 1.0)), Err(Error::InvalidArgument { .. })));
    window.shows([([50, 50], [9; 3])]);
}

#[test]
#[ignore = "needs an X server of its own"]
fn the_example_draws_moves_and_ends_when_closed() {
    let (desk, this) = (Desk::new(), std::env::current_exe().unwrap());
    let path = this.ancestors().map(|folder| folder.join("examples/ripples")).find(|path| path.is_file());
    let mut example = Command::new(path.expect("build the example `ripples` first")).spawn().unwrap();
    let looked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let window = desk.window("ripples", 0, [960, 540]);
        let colors = || window.picture().pixels().collect::<std::collections::HashSet<_>>().len();
        eventually(colors, |&count| count > 200);
        let first = window.picture();
        eventually(|| window.picture() != first, |&has_moved| has_moved);
        window.keep("viewer.png");
        window.press(ESCAPE);
        eventually(|| example.try_wait().unwrap(), Option::is_some);
    }));
    _ = example.kill();
    assert!(example.wait().unwrap().success() && looked.is_ok());
}

#[test]
fn an_images_layer_is_shown() {
    let device = Auto::new(&Headless::new().unwrap()).unwrap();
    let mut viewer = Viewer::off_screen().unwrap();
    let mut layers = device.texture::<glium::texture::Texture2dArray>(Format::Rg8, (2, 2, 2)).unwrap();
    let mut mapped = layers.map(ReadWrite).unwrap();
    mapped.view().copy_from_slice(&STEPS.map(|red| [red, 1])).unwrap();
    assert!(viewer.show(&mapped.view(), [2, 2, 2]).unwrap_err().to_string().contains("`layer`"));
    let layer = mapped.view().layer(1).unwrap();
    assert!(matches!(viewer.show(&layer, [2, 2]), Err(Error::SizeMismatch { .. })));
    viewer.show(&layer, [2, 2, 2]).unwrap();
    assert_eq!(saved(&mut viewer).into_raw(), [130, 160, 190, 220].map(|red| [red, 1, 0, 255]).as_flattened());
}

#[test]
#[ignore = "needs an X server of its own"]
fn the_app_hears_of_the_cursor_clicks_keys_and_the_wheel() {
    let (desk, mut viewer) = (Desk::new(), Viewer::open("input").unwrap());
    viewer.set_style(Style::new().auto_range().flip_vertically(true)).unwrap();
    viewer.set_wheel_zooms(false);
    viewer.show(&STEPS.map(|step| i64::MAX - i64::from(step)), [4, 2]).unwrap();
    let window = desk.window("input", 0, [400, 400]);
    let click = |button| [true, false].into_iter().for_each(|is_down| desk.button(button, is_down));
    window.shows([([5, 5], BACKGROUND), ([350, 150], [0; 3])]);
    window.point([350, 150]);
    eventually(|| viewer.cursor(), |&at| at == Some([3, 1]));
    window.says("(3, 1) = 9223372036854775587");
    click(3);
    // Three notches are three events, though the window does not have the focus yet.
    (0..3).for_each(|_| desk.wheel_up());
    window.press('x');
    window.press(ARROW_UP);
    window.press(LOGO);

    // Neither a click beside the picture nor a drag counts as a click on the picture.
    window.point([5, 5]);
    eventually(|| viewer.cursor(), Option::is_none);
    click(1);
    window.point([50, 250]);
    desk.button(1, true);
    window.point([150, 250]);
    desk.button(1, false);
    click(1);
    let mut events = Vec::new();
    let expected = [
        Event::Click { at: [3, 1], button: Button::Right },
        Event::Wheel(1.0),
        Event::Wheel(1.0),
        Event::Wheel(1.0),
        Event::Key("x".into()),
        Event::Key("ArrowUp".into()),
        Event::Key("Meta".into()),
        Event::Click { at: [0, 0], button: Button::Left },
    ];
    let heard = || {
        events.extend(viewer.events());
        events.clone()
    };
    eventually(heard, |events| *events == expected);
}

#[test]
#[ignore = "needs an X server of its own"]
fn the_slice_browser_steps_and_picks() {
    let (desk, this) = (Desk::new(), std::env::current_exe().unwrap());
    let path = this.ancestors().map(|folder| folder.join("examples/viewer")).find(|path| path.is_file());
    let said = tempfile::NamedTempFile::new().unwrap();
    let mut example =
        Command::new(path.expect("build the example `viewer` first")).stdout(said.reopen().unwrap()).spawn().unwrap();
    let looked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let window = desk.window("slices", 0, [512, 512]);
        window.point([82, 402]);
        window.says("(20, 100)");
        let before = window.title();
        desk.wheel_up();
        eventually(|| window.title(), |title| *title != before);
        [true, false].into_iter().for_each(|is_down| desk.button(1, is_down));
        eventually(
            || std::fs::read_to_string(&said).unwrap(),
            |text| text == "A source is now at [20.0, 100.0, 65.0].\n",
        );
        window.keep("slices.png");
        window.press(ESCAPE);
        eventually(|| example.try_wait().unwrap(), Option::is_some);
    }));
    _ = example.kill();
    assert!(example.wait().unwrap().success() && looked.is_ok());
}

#[test]
#[ignore = "needs an X server of its own"]
fn beside_the_apps_event_loop_it_names_the_cause() {
    use glium::winit::{event_loop::EventLoop, platform::x11::EventLoopBuilderExtX11};
    if std::env::var_os("CUGL_TEST_ALONE").is_none() {
        return rerun_in_child("beside_the_apps", |command| command.env("CUGL_TEST_ALONE", "1"));
    }
    let _own = EventLoop::builder().with_any_thread(true).build().unwrap();
    let error = Viewer::open("second").unwrap_err().to_string();
    assert!(error.contains("winit allows a process only one") && error.contains("View::show"), "{error}");
}

/// The window's context is from GLX, and `Headless`'s is from EGL. Each order of creating them needs a fresh process.
#[test]
#[ignore = "needs an X server of its own"]
fn a_window_and_a_headless_backend_come_in_either_order() {
    let (desk, first) = (Desk::new(), std::env::var("CUGL_TEST_FIRST"));
    let Ok(first) = first else {
        return ["window", "headless"]
            .into_iter()
            .for_each(|first| rerun_in_child("either_order", |it| it.env("CUGL_TEST_FIRST", first)));
    };
    _ = env_logger::try_init();
    let open = || Auto::new(&Headless::new().unwrap()).unwrap();
    let early = (first == "headless").then(open);
    let mut viewer = Viewer::open("order").unwrap();
    let window = desk.window("order", 0, [100, 100]);
    for (device, gray) in early.into_iter().chain([open()]).zip([20u8, 30]) {
        let mut buffer = device.buffer_zeroed::<u8>(1).unwrap();
        let mut mapped = buffer.map(cugl::ReadWrite).unwrap();
        mapped.view().fill(gray).unwrap();
        viewer.show(&mapped.view(), [1, 1]).unwrap();
        mapped.unmap().unwrap();
        window.shows([([50, 50], [gray; 3])]);
        assert_eq!(buffer.gl().read().unwrap(), [gray]);
    }
}
