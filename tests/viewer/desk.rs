//! Simulates a user at an X server: moves the mouse, presses keys and reads the screen.

use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    self, AtomEnum, ConfigureWindowAux, ConnectionExt as _, ImageFormat, InputFocus, PropMode,
};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;
use x11rb::wrapper::ConnectionExt as _;

pub const ARROW_UP: u32 = 0xff52;
pub const ESCAPE: u32 = 0xff1b;
pub const LOGO: u32 = 0xffeb;

/// Polls `look` until `is_expected` accepts its result, because windows respond asynchronously. Panics after 20
/// seconds.
#[track_caller]
pub fn eventually<T: Debug>(mut look: impl FnMut() -> T, is_expected: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if is_expected(&seen) {
            return seen;
        }
        assert!(start.elapsed() < Duration::from_secs(20), "it stayed {seen:?}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Desk {
    pub x: RustConnection,
    root: u32,
    /// The X server has one mouse, so the tests take turns.
    _turn: MutexGuard<'static, ()>,
}

impl Desk {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (x, screen) = x11rb::connect(None).expect("these tests need an X server, such as xvfb-run's");
        let desk = Self { root: x.setup().roots[screen].root, x, _turn };
        desk.set_dpi(96);
        desk.point([1270, 710]);
        desk
    }

    pub fn set_dpi(&self, dpi: u32) {
        let (name, text) = (AtomEnum::RESOURCE_MANAGER, format!("Xft.dpi: {dpi}\n"));
        // winit rereads the root window's property when it is notified of a change on a window that it watches.
        for id in [self.root].into_iter().chain(self.x.query_tree(self.root).unwrap().reply().unwrap().children) {
            self.x
                .change_property8(PropMode::REPLACE, id, name, AtomEnum::STRING, text.as_bytes())
                .unwrap()
                .ignore_error();
        }
        self.x.sync().unwrap();
    }

    fn title(&self, id: u32) -> String {
        let reply = self.x.get_property(false, id, AtomEnum::WM_NAME, AtomEnum::ANY, 0, 1024).unwrap().reply();
        reply.map(|reply| String::from_utf8_lossy(&reply.value).into()).unwrap_or_default()
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        let windows = self.x.query_tree(self.root).unwrap().reply().unwrap().children;
        windows.into_iter().find(|&id| self.title(id).starts_with(name))
    }

    /// Waits for the window to appear, resizes it, and moves it to the top of the screen at `left`.
    pub fn window(&self, name: &str, left: i16, size: [u32; 2]) -> Window<'_> {
        let window = Window { desk: self, id: eventually(|| self.find(name), Option::is_some).unwrap(), left };
        window.resize(size);
        window
    }

    fn send(&self, event: u8, detail: u8, [x, y]: [i16; 2]) {
        self.x.xtest_fake_input(event, detail, 0, self.root, x, y, 0).unwrap();
        self.x.sync().unwrap();
    }

    fn point(&self, at: [i16; 2]) {
        self.send(xproto::MOTION_NOTIFY_EVENT, 0, at);
    }

    pub fn button(&self, button: u8, is_down: bool) {
        self.send(if is_down { xproto::BUTTON_PRESS_EVENT } else { xproto::BUTTON_RELEASE_EVENT }, button, [0; 2]);
    }

    /// Turns the wheel one notch. On this server it is a button, which goes down and up.
    pub fn wheel_up(&self) {
        [true, false].into_iter().for_each(|is_down| self.button(4, is_down));
    }
}

pub struct Window<'a> {
    desk: &'a Desk,
    pub id: u32,
    left: i16,
}

impl Window<'_> {
    pub fn title(&self) -> String {
        self.desk.title(self.id)
    }

    #[track_caller]
    pub fn says(&self, part: &str) {
        eventually(|| self.title(), |title| title.contains(part));
    }

    pub fn size(&self) -> [u32; 2] {
        let geometry = self.desk.x.get_geometry(self.id).unwrap().reply().unwrap();
        [geometry.width, geometry.height].map(u32::from)
    }

    pub fn resize(&self, [width, height]: [u32; 2]) {
        let place = ConfigureWindowAux::new().x(i32::from(self.left)).y(0).width(width).height(height);
        self.desk.x.configure_window(self.id, &place).unwrap().check().unwrap();
    }

    pub fn point(&self, [x, y]: [i16; 2]) {
        self.desk.point([self.left + x, y]);
    }

    pub fn press(&self, keysym: impl Into<u32>) {
        let (x, keysym) = (&self.desk.x, keysym.into());
        x.set_input_focus(InputFocus::POINTER_ROOT, self.id, x11rb::CURRENT_TIME).unwrap().check().unwrap();
        // winit treats a key that is already down when the window gains focus as held, not as pressed.
        std::thread::sleep(Duration::from_millis(200));
        let (first, last) = (x.setup().min_keycode, x.setup().max_keycode);
        let map = x.get_keyboard_mapping(first, last - first + 1).unwrap().reply().unwrap();
        let index = map.keysyms.chunks(map.keysyms_per_keycode.into()).position(|keysyms| keysyms[0] == keysym);
        for event in [xproto::KEY_PRESS_EVENT, xproto::KEY_RELEASE_EVENT] {
            self.desk.send(event, first + index.unwrap() as u8, [0; 2]);
        }
    }

    pub fn picture(&self) -> image::RgbImage {
        let state = || self.desk.x.get_window_attributes(self.id).unwrap().reply().unwrap().map_state;
        eventually(state, |&state| state == xproto::MapState::VIEWABLE);
        let [width, height] = self.size();
        let request = self.desk.x.get_image(ImageFormat::Z_PIXMAP, self.id, 0, 0, width as u16, height as u16, !0);
        let pixels = request.unwrap().reply().unwrap().data;
        image::RgbImage::from_raw(width, height, pixels.chunks(4).flat_map(|bgr| [bgr[2], bgr[1], bgr[0]]).collect())
            .unwrap()
    }

    /// Waits until each of these pixels has its expected colour.
    #[track_caller]
    pub fn shows<const N: usize>(&self, expected: [([u32; 2], [u8; 3]); N]) {
        let look = || {
            let picture = self.picture();
            expected.map(|([x, y], _)| ([x, y], picture.get_pixel_checked(x, y).map_or([0; 3], |pixel| pixel.0)))
        };
        eventually(look, |seen| *seen == expected);
    }

    /// Leaves a screenshot in the folder that `PICTURES` names, if it is set.
    pub fn keep(&self, name: &str) {
        if let Some(folder) = std::env::var_os("PICTURES") {
            self.picture().save(std::path::Path::new(&folder).join(name)).unwrap();
        }
    }
}
