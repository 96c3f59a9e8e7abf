//! The array that a viewer shows, and the texture that it becomes.

use std::sync::atomic::Ordering::Relaxed;
use std::{io, path::Path, sync::Arc};

use glium::CapabilitiesSource;
use glium::backend::Facade;
use glium::texture::{RawImage2d, Texture2d};

use super::mailbox::{Mailbox, Snapshot};
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::error::{Error, Result};
use crate::resource::{DeviceArray, Shared};
use crate::show::{ArrayLayout, ColorMap, FoundRange, SampleType, Steps, Style, ValueRange, draw};
use crate::types::access::WriteDiscard;
use crate::types::format::Format;

const COLOR_MAPS: [fn() -> ColorMap; 4] = [ColorMap::viridis, ColorMap::inferno, ColorMap::turbo, ColorMap::gray];

/// Tells the caller's thread that the viewer is closed, when dropped.
pub(super) struct Closer(pub Arc<Mailbox>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(super) struct Picture {
    texture: Shared<Texture2d, Auto>,
    /// The array that is shown, kept for its values and for a change of style.
    samples: DeviceArray<u8, Auto>,
    shown: Option<(SampleType, ArrayLayout, Steps)>,
    /// A snapshot that the GPU has yet to fill.
    awaited: Option<Snapshot>,
    found: DeviceArray<FoundRange, Auto>,
    range: Option<(f64, f64)>,
    /// The caller's style, and what the keys have changed of it.
    style: Option<Style>,
    span: Option<ValueRange>,
    color_map: Option<usize>,
    is_stale: bool,
    pub is_frozen: bool,
    pub device: Auto,
    pub mailbox: Arc<Mailbox>,
}

impl Picture {
    pub fn new(gl: &impl Facade, mailbox: Arc<Mailbox>) -> Result<Self> {
        let device = Auto::new(gl)?;
        mailbox.widest.store(gl.get_context().get_capabilities().max_texture_size as usize, Relaxed);
        Ok(Self {
            texture: device.texture_with_levels(Format::Rgba8, (0, 0), u32::MAX)?,
            samples: device.array(0)?,
            shown: None,
            awaited: None,
            found: device.array(1)?,
            range: None,
            style: None,
            span: None,
            color_map: None,
            is_stale: false,
            is_frozen: false,
            device,
            mailbox,
        })
    }

    /// With all its mip levels. `None` if there is nothing to see.
    pub fn texture(&self) -> Option<&Texture2d> {
        self.shown.filter(|(.., steps)| steps.len > 0).map(|_| self.texture.gl())
    }

    pub fn set_style(&mut self, style: Style) {
        (self.style, self.span, self.color_map, self.is_stale) = (Some(style), None, None, true);
    }

    pub fn next_color_map(&mut self) {
        let is_viridis =
            self.shown.is_some_and(|(sample, _, steps)| self.style_for(sample, &steps).has_color_map(&COLOR_MAPS[0]()));
        (self.color_map, self.is_stale) =
            (Some(self.color_map.map_or(usize::from(is_viridis), |index| index + 1)), true);
    }

    pub fn toggle_auto_range(&mut self) {
        let is_auto = self.shown.is_some_and(|(sample, _, steps)| self.fixed_range(sample, &steps).is_none());
        let fixed = self.range.filter(|(low, high)| is_auto && low != high);
        (self.span, self.is_stale) =
            (Some(fixed.map_or(ValueRange::Found, |(low, high)| ValueRange::Given(low, high))), true);
    }

    fn style_for(&self, sample: SampleType, steps: &Steps) -> Style {
        let is_plain = sample.stored() == SampleType::U8 || steps.video.is_some();
        let own = || if is_plain { Style::new() } else { Style::new().auto_range().color_map(COLOR_MAPS[0]()) };
        let mut style = self.style.clone().unwrap_or_else(own);
        style.range = self.span.unwrap_or(style.range);
        self.color_map.into_iter().fold(style, |style, index| style.color_map(COLOR_MAPS[index % COLOR_MAPS.len()]()))
    }

    fn fixed_range(&self, sample: SampleType, steps: &Steps) -> Option<(f64, f64)> {
        self.style_for(sample, steps).fixed_range(sample, steps.video.is_some())
    }

    /// Whether [`update`](Self::update) should be called again soon, for a snapshot that is not ready yet.
    pub fn is_waiting(&self) -> bool {
        self.awaited.is_some() && !self.is_frozen
    }

    /// Takes a snapshot that is ready, or with `wait` the newest one, and says whether the texture changed.
    pub fn update(&mut self, wait: bool) -> Result<bool> {
        if !self.is_frozen {
            if (wait || self.awaited.is_none())
                && let Some(newest) = self.mailbox.take()
            {
                self.awaited.replace(newest).into_iter().for_each(|older| self.mailbox.give_back(older));
            }
            if let Some(snapshot) = self.awaited.take_if(|snapshot| wait || snapshot.is_ready().unwrap_or(true)) {
                self.shown = None;
                let copied =
                    self.samples.resize(snapshot.bytes).and_then(|()| snapshot.copy_to(&mut self.samples.view()));
                let Snapshot { sample, layout, .. } = snapshot;
                self.mailbox.give_back(snapshot);
                (self.shown, self.is_stale) = (Some((sample, layout, copied.and(layout.check(sample))?)), true);
            }
        }
        let Some(shown) = self.shown.filter(|_| std::mem::take(&mut self.is_stale)) else { return Ok(false) };
        self.paint(shown).inspect_err(|_| self.shown = None).map(|()| true)
    }

    fn paint(&mut self, (sample, layout, steps): (SampleType, ArrayLayout, Steps)) -> Result<()> {
        let [width, height, _] = layout.extent.map(|side| u32::try_from(side).unwrap_or(u32::MAX));
        let (style, fixed) = (self.style_for(sample, &steps), self.fixed_range(sample, &steps));
        self.texture.resize_discard((width, height))?;
        let mut mapped = self.texture.map(WriteDiscard)?;
        draw(&[self.samples.erased()], sample, layout, mapped.view().erased(), &style, Some(self.found.view()))?;
        self.range =
            if fixed.is_some() || steps.len == 0 { fixed } else { self.found.view().to_vec()?[0].values(sample) };
        mapped.unmap()?;
        if steps.len > 0 {
            // SAFETY: the texture has all its mip levels.
            unsafe { self.texture.gl().generate_mipmaps() };
        }
        Ok(())
    }

    /// The array's element at a point of the texture.
    pub fn locate(&self, [x, row]: [f64; 2]) -> Option<[usize; 2]> {
        let (sample, ArrayLayout { extent: [width, height, _], .. }, steps) = self.shown?;
        let y = || if self.style_for(sample, &steps).is_flipped() { height - 1 - row as usize } else { row as usize };
        ((0.0..width as f64).contains(&x) && (0.0..height as f64).contains(&row)).then(|| [x as usize, y()])
    }

    /// The size, the type and the range, and the values of one of the array's elements.
    pub fn describe(&mut self, at: Option<[usize; 2]>) -> Result<String> {
        let Some((sample, layout, steps)) = self.shown else { return Ok("nothing yet".into()) };
        let [width, height, channels] = layout.extent;
        let number = |value| sample.number(value);
        let range = self.range.map_or("no range".into(), |(low, high)| format!("{} to {}", number(low), number(high)));
        let auto = if self.fixed_range(sample, &steps).is_none() { " (auto)" } else { "" };
        let mut text = format!("{width} x {height} x {channels} {} | {range}{auto}", sample.name());

        if let Some([x, y]) = at {
            let value = |channel| {
                let start = steps.index(channel, x, y) * sample.bytes();
                Ok(sample.text(&self.samples.view().slice(start..start + sample.bytes())?.to_vec()?))
            };
            text += &format!(" | ({x}, {y}) = {}", (0..channels).map(value).collect::<Result<Vec<_>>>()?.join(", "));
        }
        Ok(text)
    }

    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.update(true)?;
        let texture = self.texture().ok_or(Error::NoPicture)?;
        let RawImage2d::<u8> { data, width, height, .. } = texture.read();
        image::save_buffer_with_format(path, &data, width, height, image::ColorType::Rgba8, image::ImageFormat::Png)
            .map_err(|error| {
                let cause = if let image::ImageError::IoError(cause) = error { cause } else { io::Error::other(error) };
                Error::Io { path: path.into(), action: "written", cause: cause.into() }
            })
    }
}
