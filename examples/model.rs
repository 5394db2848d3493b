//! A small neural network, which learns to tell the inside of a ring from its surroundings.

use ringmesh::{Communicator, Op, Receivable, Result, Sendable};

const SAMPLES: usize = 512;
const HIDDEN: usize = 12;
const STEPS: usize = 300;
const LEARNING_RATE: f64 = 0.5;
const MOMENTUM: f64 = 0.9;

/// For each hidden unit: its weights for x and y, its bias, and its weight in the output.
type Weights = [[f64; 4]; HIDDEN];

/// Sums over samples. All its numbers are of one type, so `Op::Sum` adds up the whole struct.
#[derive(Clone, Copy, Default, Sendable, Receivable)]
struct Totals {
    gradient: Weights,
    loss: f64,
    correct: f64,
}

/// Evenly spread numbers between -1 and 1.
fn spread(index: usize, step: f64) -> f64 {
    2.0 * (index as f64 * step).fract() - 1.0
}

/// A point, and 1 if it lies in the ring.
fn sample(index: usize) -> ([f64; 2], f64) {
    let [x, y] = [spread(index, 0.754_877_666), spread(index, 0.569_840_291)];
    ([x, y], f64::from((0.4..0.85).contains(&x.hypot(y))))
}

/// Adds one sample's cross-entropy, and its gradient by back-propagation.
fn learn(weights: &Weights, ([x, y], label): ([f64; 2], f64), totals: &mut Totals) {
    let hidden = weights.map(|[of_x, of_y, bias, _]| (of_x * x + of_y * y + bias).tanh());
    let score: f64 = hidden.iter().zip(weights).map(|(activity, unit)| activity * unit[3]).sum();
    let error = 1.0 / (1.0 + (-score).exp()) - label;
    totals.loss += score.exp().ln_1p() - label * score;
    totals.correct += f64::from(error.abs() < 0.5);
    for unit in 0..HIDDEN {
        let back = error * weights[unit][3] * (1.0 - hidden[unit] * hidden[unit]);
        let gradient = &mut totals.gradient[unit];
        gradient[0] += back * x;
        gradient[1] += back * y;
        gradient[2] += back;
        gradient[3] += error * hidden[unit];
    }
}

/// The whole state of the training, which every rank holds.
#[derive(Clone, Copy, Default, Sendable, Receivable)]
pub struct Model {
    pub step: usize,
    weights: Weights,
    velocity: Weights,
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self::default();
        (1..)
            .zip(model.weights.as_flattened_mut())
            .for_each(|(index, weight)| *weight = 2.0 * spread(index * index, 0.618_034));
        model
    }

    pub fn is_trained(&self) -> bool {
        self.step > STEPS
    }

    /// Takes one step, with the samples shared among `ranks`. If that fails, the model is unchanged.
    pub fn train(&mut self, ranks: &Communicator) -> Result<()> {
        let mut totals = Totals::default();
        for index in (ranks.rank()..SAMPLES).step_by(ranks.size()) {
            learn(&self.weights, sample(index), &mut totals);
        }
        ranks.allreduce_in_place(&mut totals, Op::Sum)?;

        let state = self.weights.as_flattened_mut().iter_mut().zip(self.velocity.as_flattened_mut());
        for ((weight, velocity), gradient) in state.zip(totals.gradient.as_flattened()) {
            *velocity = MOMENTUM * *velocity - LEARNING_RATE * gradient / SAMPLES as f64;
            *weight += *velocity;
        }
        if ranks.rank() == 0 && self.step.is_multiple_of(50) {
            let (loss, accuracy) = (totals.loss / SAMPLES as f64, 100.0 * totals.correct / SAMPLES as f64);
            println!("step {:3}  loss {loss:.9}  accuracy {accuracy:.1}%", self.step);
        }
        self.step += 1;
        Ok(())
    }
}
