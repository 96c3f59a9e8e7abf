//! Measures how much a computation slows down when it shows its steps in a `Viewer`.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cugl::{Backend, Viewer};

use crate::launches::Kernels;
use crate::results::{Results, Target};
use crate::rig::Rig;
use crate::turns::alternate;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let kernels = Kernels::load(&rig.cuda)?;
    let mut asking = Vec::new();
    let mut always = Vec::new();
    let viewer = RefCell::new(Viewer::open("benchmark")?);
    for (size, waits) in [([512, 512], false), ([1920, 1080], true), ([3840, 2160], false)] {
        let len = size[0] * size[1];
        let field = RefCell::new(rig.cuda.array::<u32>(len)?);
        let time = |shows: fn(&Viewer) -> bool| {
            let (mut field, mut steps) = (field.borrow_mut(), 0);
            field.view().fill(0)?;
            // Let the window finish the last round's frames.
            std::thread::sleep(Duration::from_millis(150));
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(500) {
                kernels.add_to_slice(len, &mut field.view(), 1)?;
                steps += 1;
                let mut viewer = viewer.borrow_mut();
                ensure!(!shows(&viewer) || viewer.show(&*field, size)?, "the window was closed");
                if waits {
                    rig.cuda.synchronize()?;
                }
            }
            ensure!(field.view().slice(len - 1..)?.to_vec()? == [steps], "a step was lost");
            Ok(start.elapsed().as_secs_f64() / f64::from(steps))
        };
        let [alone, wanted, every] =
            alternate(3, [&mut || time(|_| false), &mut || time(Viewer::wants_frame), &mut || time(|_| true)])?;
        let how = if waits { ", waited for" } else { "" };
        let name = format!("{} x {} ({:.0} us a step{how})", size[0], size[1], alone * 1e6);
        asking.push((name.clone(), alone / wanted));
        always.push((name, alone / every));
    }
    results.worst("viewer_rate", &asking, Target::AtLeast(0.9));
    results.worst("viewer_rate_every_step", &always, Target::None);
    Ok(())
}
