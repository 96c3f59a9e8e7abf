//! The egui app: its two panels, and the handling of `--frames` and `--output`.

use std::time::Instant;

use anyhow::{Context, Result};
use cugl::Auto;
use eframe::egui::{self, CentralPanel, Event, Key, SidePanel, Slider, ViewportCommand};

use crate::Options;
use crate::julia::Settings;
use crate::picture::Picture;

/// More samples would not change the picture, so the viewer stops repainting after this many.
const MAX_SAMPLES: u32 = 256;

pub struct Viewer<'a> {
    /// Created in the first frame, because registering a texture with egui takes an `eframe::Frame`.
    picture: Option<Picture>,
    device: Auto,
    settings: Settings,
    frames: u64,
    start: Instant,
    options: &'a Options,
    outcome: &'a mut Result<()>,
}

impl<'a> Viewer<'a> {
    pub fn new(device: Auto, options: &'a Options, outcome: &'a mut Result<()>) -> Self {
        Self {
            picture: None,
            device,
            settings: Settings::default(),
            frames: 0,
            start: Instant::now(),
            options,
            outcome,
        }
    }

    fn controls(&mut self, ui: &mut egui::Ui) {
        ui.heading("Julia set");
        ui.label(self.device.to_string());
        ui.separator();
        ui.add(Slider::new(&mut self.settings.shape, 0.0..=std::f32::consts::PI).text("shape"));
        ui.add(Slider::new(&mut self.settings.zoom, 0.5..=20.0).logarithmic(true).text("zoom"));
        ui.label(format!("{} samples a pixel", self.picture.as_ref().map_or(0, |picture| picture.samples)));
        ui.take_available_space();
    }

    fn fractal(&mut self, ui: &mut egui::Ui, frame: &mut eframe::Frame) -> Result<()> {
        let picture = match &mut self.picture {
            Some(picture) => picture,
            none => none.insert(Picture::new(frame.gl().context("no OpenGL")?.clone(), &self.device, frame)?),
        };
        let points = ui.available_size();
        let pixels = [points.x, points.y].map(|side| (side * ui.pixels_per_point()).round() as u32);
        // An object with no storage cannot be shared, so an empty panel keeps the old picture.
        if pixels.contains(&0) {
            return Ok(());
        }
        picture.configure(pixels, self.settings)?;
        if picture.samples < MAX_SAMPLES {
            picture.refine()?;
            ui.ctx().request_repaint();
        }
        ui.image((picture.id, points));
        Ok(())
    }

    /// Closes the window after `--frames` frames, and first saves a screenshot if `--output` is passed.
    fn count_frame(&mut self, egui: &egui::Context) -> Result<()> {
        self.frames += 1;
        let Some(last) = self.options.frames else { return Ok(()) };
        egui.request_repaint();
        match &self.options.output {
            None if self.frames == last => egui.send_viewport_cmd(ViewportCommand::Close),
            Some(_) if self.frames == last => egui.send_viewport_cmd(ViewportCommand::Screenshot(Default::default())),
            None => {}
            Some(path) => {
                for event in egui.input(|input| input.events.clone()) {
                    if let Event::Screenshot { image, .. } = event {
                        common::png::save(
                            path,
                            image.size.map(|side| side as u32),
                            image.as_raw().chunks(4 * image.width()),
                        )?;
                        egui.send_viewport_cmd(ViewportCommand::Close);
                    }
                }
            }
        }
        Ok(())
    }

    /// Keeps the first error, for `main` to return.
    fn keep_error(&mut self, result: Result<()>) {
        if self.outcome.is_ok() {
            *self.outcome = result;
        }
    }
}

impl eframe::App for Viewer<'_> {
    fn update(&mut self, egui: &egui::Context, frame: &mut eframe::Frame) {
        SidePanel::left("controls").default_width(240.0).show(egui, |ui| self.controls(ui));
        let drawn = CentralPanel::default().frame(egui::Frame::NONE).show(egui, |ui| self.fractal(ui, frame)).inner;
        let result = drawn.and_then(|()| self.count_frame(egui));
        self.keep_error(result);
        if self.outcome.is_err() || egui.input(|input| input.key_pressed(Key::Escape)) {
            egui.send_viewport_cmd(ViewportCommand::Close);
        }
    }

    fn on_exit(&mut self, _: Option<&eframe::glow::Context>) {
        let Some(picture) = self.picture.take() else { return };
        let status = format!("{} samples a pixel", picture.samples);
        common::rate::print_summary("egui_viewer", &self.device, self.frames, self.start.elapsed(), &status);
        self.keep_error(picture.close());
    }
}
