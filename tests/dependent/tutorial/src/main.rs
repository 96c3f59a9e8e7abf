mod scene;

use std::error::Error;
use std::time::Instant;

use glium::Display;
use glium::backend::glutin::SimpleWindowBuilder;
use glium::glutin::surface::WindowSurface;
use glium::winit::application::ApplicationHandler;
use glium::winit::event::WindowEvent;
use glium::winit::event_loop::{ActiveEventLoop, EventLoop};
use glium::winit::window::{Window, WindowId};

use scene::Scene;

struct App {
    start: Instant,
    // Fields are dropped in order, and the window must outlive its OpenGL context.
    open: Option<(Scene, Display<WindowSurface>, Window)>,
}

impl ApplicationHandler for App {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let (window, display) = SimpleWindowBuilder::new().with_title("Sunflower").build(event_loop);
        let scene = Scene::new(&display).expect("could not create the scene");
        self.open = Some((scene, display, window));
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some((scene, display, window)) = &mut self.open else { return };
        match event {
            WindowEvent::RedrawRequested => {
                scene.update(self.start.elapsed().as_secs_f32()).expect("could not run the kernel");
                let mut frame = display.draw();
                let drawn = scene.draw(&mut frame);
                frame.finish().expect("could not show the frame");
                drawn.expect("could not draw");
                window.request_redraw();
            }
            WindowEvent::Resized(size) => display.resize(size.into()),
            WindowEvent::CloseRequested => event_loop.exit(),
            _ => {}
        }
    }

    fn exiting(&mut self, _: &ActiveEventLoop) {
        // The OpenGL context must be destroyed while the event loop still exists.
        self.open = None;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut app = App { start: Instant::now(), open: None };
    EventLoop::new()?.run_app(&mut app)?;
    Ok(())
}
