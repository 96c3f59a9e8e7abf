//! The benchmark cases as plain Rust loops, written as an app's author would. The output starts as a copy of the input.

pub const BODIES: usize = 4096;
/// The side of the square images for the examples' kernels.
pub const SIDE: usize = 512;
pub const MIST: usize = 128;

pub struct Case {
    pub name: &'static str,
    /// The number of floats in the output.
    pub len: usize,
    pub plain: fn(&mut [f32], &[f32]),
}

macro_rules! cases {
    ($($name:ident: $len:expr,)+) => { &[$(Case { name: stringify!($name), len: $len, plain: $name }),+] };
}

pub const CASES: &[Case] = cases! {
    saxpy: 1 << 20,
    julia: 1 << 20,
    stencil: 1 << 20,
    nbody: BODIES,
    reduce: 4096,
    swirl: 4 << 20,
    attract: 8 * BODIES,
    add_sample: 3 * SIDE * SIDE,
    react: 2 * SIDE * SIDE,
    disc_means: 4 * SIDE * SIDE,
    march: 4 * MIST * MIST,
};

/// Each pixel of a square picture, with its column and row.
fn pixels<const N: usize>(output: &mut [f32], side: usize) -> impl Iterator<Item = (i32, i32, &mut [f32; N])> {
    let rows = (0..).zip(output.as_chunks_mut().0.chunks_mut(side));
    rows.flat_map(|(y, row)| (0..).zip(row).map(move |(x, pixel)| (x, y, pixel)))
}

/// Reads a pixel, with the coordinates clamped to the image.
fn at<const N: usize>(input: &[f32], side: usize, x: i32, y: i32) -> [f32; N] {
    let [x, y] = [x, y].map(|place| place.clamp(0, side as i32 - 1) as usize);
    input.as_chunks().0[y * side + x]
}

fn saxpy(y: &mut [f32], x: &[f32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += 0.5 * x);
}

fn julia(y: &mut [f32], _: &[f32]) {
    pixels(y, 1024).for_each(|(column, row, [result])| {
        let [mut a, mut b] = [column, row].map(|place| place as f32 * (3.0 / 1024.0) - 1.5);
        let mut steps = 0;
        while steps < 200 && a * a + b * b < 4.0 {
            (a, b, steps) = (a * a - b * b - 0.8, 2.0 * a * b + 0.156, steps + 1);
        }
        *result = steps as f32;
    });
}

fn stencil(y: &mut [f32], x: &[f32]) {
    pixels(y, 1024).for_each(|(column, row, [mean])| {
        *mean = (0..9).map(|which| at::<1>(x, 1024, column + which % 3 - 1, row + which / 3 - 1)[0]).sum::<f32>()
            * (1.0 / 9.0);
    });
}

fn nbody(y: &mut [f32], x: &[f32]) {
    let bodies = &x.as_chunks::<3>().0[..BODIES];
    for (pull, body) in y.iter_mut().zip(bodies) {
        let one = |other: &[f32; 3]| {
            let [dx, dy, dz] = [0, 1, 2].map(|axis| other[axis] - body[axis]);
            let nearness = 1.0 / (dx * dx + dy * dy + dz * dz + 0.01).sqrt();
            (dx + dy + dz) * nearness * nearness * nearness
        };
        *pull = bodies.iter().map(one).sum();
    }
}

fn reduce(y: &mut [f32], x: &[f32]) {
    y.iter_mut().zip(x.chunks(256)).for_each(|(sum, block)| *sum = block.iter().sum());
}

fn swirl(points: &mut [f32], _: &[f32]) {
    for (index, point) in points.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let [x, y, dx, dy] = point;
        *dx -= 0.01 * *dy;
        *dy += 0.02 * *dx;
        *dx -= 0.01 * *dy;
        if *x * *x + *y * *y > 1.3 * 1.3 {
            *point = point.map(|coordinate| coordinate / (8 << (index | 64).trailing_zeros()) as f32);
        }
    }
}

fn attract(output: &mut [f32], input: &[f32]) {
    let before = &input.as_chunks::<4>().0[..BODIES];
    let (after, velocities) = output.as_chunks_mut::<4>().0.split_at_mut(BODIES);
    for ((body, after), velocity) in before.iter().zip(after).zip(velocities) {
        let pull = before.iter().fold([0.0; 3], |pull, other| {
            let [x, y, z] = [0, 1, 2].map(|axis| other[axis] - body[axis]);
            let square = x * x + y * y + z * z + 0.15 * 0.15;
            let strength = other[3] / (square * square.sqrt());
            [pull[0] + x * strength, pull[1] + y * strength, pull[2] + z * strength]
        });
        for axis in 0..3 {
            velocity[axis] += pull[axis] * 1e-3;
            after[axis] = body[axis] + velocity[axis] * 1e-3;
        }
    }
}

fn add_sample(means: &mut [f32], _: &[f32]) {
    let color = |[mut x, mut y]: [f32; 2]| {
        for step in 0..400 {
            let square = x * x + y * y;
            if square > 256.0 {
                let time = (step as f32 + 4.0 - square.log2().log2()).max(0.0);
                return [1.9, 2.6, 3.5]
                    .map(|shift| time / (time + 14.0) * (0.55 + 0.45 * (0.42 * time.sqrt() + shift).cos()));
            }
            (x, y) = (x * x - y * y - 0.12, 2.0 * x * y + 0.75);
        }
        [0.0; 3]
    };
    pixels::<3>(means, SIDE).for_each(|(x, y, mean)| {
        let sample = color([x, y].map(|place| (place as f32 + 0.5 - 0.5 * SIDE as f32) * 0.006));
        mean.iter_mut().zip(sample).for_each(|(mean, sample)| *mean += (sample - *mean) / 2.0);
    });
}

fn react(after: &mut [f32], before: &[f32]) {
    pixels(after, SIDE).for_each(|(x, y, next)| {
        let [here, around @ ..] =
            [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)].map(|(dx, dy)| at::<2>(before, SIDE, x + dx, y + dy));
        let flow = |which: usize| around.iter().map(|texel| texel[which]).sum::<f32>() - 4.0 * here[which];
        let wave = (7.0 * x as f32 / SIDE as f32 + 0.5).sin() + (5.0 * y as f32 / SIDE as f32 - 0.5).sin();
        let feed = 0.037;
        let decay = 0.0615 + 0.0017 * wave;
        let eaten = here[0] * here[1] * here[1];
        *next = [
            here[0] + 0.2 * flow(0) - eaten + feed * (1.0 - here[0]),
            here[1] + 0.1 * flow(1) + eaten - (feed + decay) * here[1],
        ];
    });
}

fn disc_means(blurred: &mut [f32], sharp: &[f32]) {
    pixels(blurred, SIDE).for_each(|(x, y, mean)| {
        let radius = 4.0 * (2.0 * y as f32 / SIDE as f32 - 1.0).abs();
        let reach = radius.ceil() as i32;
        let mut sum = [0.0; 3];
        let mut total = 0.0;
        for dy in -reach..reach + 1 {
            for dx in -reach..reach + 1 {
                let weight = (radius + 1.0 - ((dx * dx + dy * dy) as f32).sqrt()).clamp(0.0, 1.0);
                sum.iter_mut()
                    .zip(at::<4>(sharp, SIDE, x + dx, y + dy))
                    .for_each(|(sum, channel)| *sum += weight * channel);
                total += weight;
            }
        }
        *mean = [sum[0] / total, sum[1] / total, sum[2] / total, 1.0];
    });
}

fn density(mut at: [f32; 3]) -> f32 {
    let mut body = 0.8 - (0.3 * at[0] * at[0] + 1.5 * at[1] * at[1] + 1.2 * at[2] * at[2]).sqrt();
    let mut weight = 0.2;
    for _ in 0..5 {
        let [x, y, z] = at;
        body += weight * (3.0 * x + 0.2).sin() * (3.0 * y + 1.0).sin() * (3.0 * z + 2.0).cos();
        (at, weight) =
            ([1.6 * y + 1.2 * z, 0.96 * z - 0.72 * y - 1.6 * x, 1.28 * z - 0.96 * y + 1.2 * x], 0.65 * weight);
    }
    (12.0 * body).clamp(0.0, 1.0)
}

fn march(mist: &mut [f32], _: &[f32]) {
    pixels(mist, MIST).for_each(|(column, row, sum)| {
        let [right, up] = [column, row].map(|place| (2 * place + 1 - MIST as i32) as f32 / (MIST as f32 * 2.4));
        let mut ahead = 2.8f32;
        *sum = [0.0, 0.0, 0.0, 1.0];
        while ahead < 5.2 && sum[3] > 0.005 {
            let [x, y, z] = [right * ahead, up * ahead, 4.0 - ahead];
            let here = density([x, y, z]);
            if here > 0.0 {
                let sun =
                    (-1.5 * (density([x - 0.09, y + 0.1, z + 0.06]) + density([x - 0.24, y + 0.28, z + 0.16]))).exp();
                let taken = sum[3] * (1.0 - (-2.6 * here * (5.2 - ahead).min(0.06)).exp());
                let light = [0.05 + 1.9 * sun, 0.07 + 1.7 * sun, 0.15 + 1.5 * sun, -1.0];
                sum.iter_mut().zip(light).for_each(|(sum, light)| *sum += taken * light);
            }
            ahead += 0.06;
        }
    });
}
