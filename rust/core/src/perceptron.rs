//! One layer of ReLU units and a logistic output, trained by Adam on the log loss of mini-batches.

use multiversion::multiversion;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, Zip, s};

use crate::{Error, Result};

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;
/// A dead unit's moments would decay into subnormal numbers, which many processors are slow with.
const LEAST_MOMENT: f32 = 1e-30;

pub struct Perceptron {
    /// A row for each sample, with a last column of ones for the biases.
    samples: Array2<f32>,
    labels: Vec<f32>,
    width: usize,
    /// The L2 penalty on the weights.
    penalty: f32,
    /// The hidden weights (a row an input), their biases, the output's weights and its bias.
    pub parameters: Vec<f32>,
    gradient: Vec<f32>,
    adam: Adam,
}

impl Perceptron {
    pub fn new(
        samples: ArrayView2<f32>,
        labels: Vec<f32>,
        parameters: Vec<f32>,
        rate: f64,
        penalty: f32,
    ) -> Result<Self> {
        let (rows, inputs) = samples.dim();
        let width = parameters.len() / (inputs + 2);
        if labels.len() != rows || parameters.len() != width * (inputs + 2) + 1 {
            return Err(Error::Argument(
                "the weights or the labels do not fit the samples".into(),
            ));
        }
        let mut padded = Array2::ones((rows, inputs + 1));
        padded.slice_mut(s![.., ..inputs]).assign(&samples);
        let zeros = vec![0.0; parameters.len()];
        let adam = Adam {
            rate,
            steps: 0,
            means: zeros.clone(),
            squares: zeros.clone(),
        };
        Ok(Self {
            samples: padded,
            labels,
            width,
            penalty,
            parameters,
            gradient: zeros,
            adam,
        })
    }

    /// Take a step for each `batch` rows of `order`, and return the mean loss.
    pub fn epoch(&mut self, order: &[usize], batch: usize) -> Result<f64> {
        if batch == 0 || order.iter().any(|&row| row >= self.labels.len()) {
            return Err(Error::Argument("the batches do not fit the samples".into()));
        }
        let mut loss = 0.0;
        for rows in order.chunks(batch) {
            loss += self.log_loss(rows) + self.penalise();
            self.adam
                .step(&mut self.parameters, &self.gradient, rows.len() as f32);
        }
        Ok(loss / order.len() as f64)
    }

    /// Return the summed loss of these rows, and leave its gradient in `self.gradient`.
    fn log_loss(&mut self, rows: &[usize]) -> f64 {
        let shape = (self.samples.ncols(), self.width);
        let (hidden, rest) = self.parameters.split_at(shape.0 * shape.1);
        let hidden = ArrayView2::from_shape(shape, hidden).expect("`new` checked the length");
        let (output, bias) = (ArrayView1::from(&rest[..self.width]), rest[self.width]);
        let (of_hidden, of_rest) = self.gradient.split_at_mut(hidden.len());
        of_rest.fill(0.0);
        let (of_output, of_bias) = of_rest.split_at_mut(self.width);
        let mut of_output = ArrayViewMut1::from(of_output);

        let x = self.samples.select(Axis(0), rows);
        let (mut units, mut loss) = (x.dot(&hidden).mapv_into(|sum| sum.max(0.0)), 0.0);
        for (mut units, &row) in units.rows_mut().into_iter().zip(rows) {
            let error = 1.0 / (1.0 + (-units.dot(&output) - bias).exp()) - self.labels[row];
            loss -= f64::from((1.0 - error.abs()).max(f32::EPSILON).ln());
            of_output.scaled_add(error, &units);
            of_bias[0] += error;
            // From here on, each unit holds the loss's slope in its input.
            Zip::from(&mut units)
                .and(&output)
                .for_each(|unit, &weight| {
                    *unit = if *unit > 0.0 { error * weight } else { 0.0 };
                });
        }
        let mut of_hidden =
            ArrayViewMut2::from_shape(shape, of_hidden).expect("`new` checked the length");
        general_mat_mul(1.0, &x.t(), &units, 0.0, &mut of_hidden);
        loss
    }

    /// Return the penalty, and add its gradient. It spares the biases.
    fn penalise(&mut self) -> f64 {
        let (output, mut squares) = (self.samples.ncols() * self.width, 0.0);
        for range in [0..output - self.width, output..output + self.width] {
            let weights = ArrayView1::from(&self.parameters[range.clone()]);
            ArrayViewMut1::from(&mut self.gradient[range]).scaled_add(self.penalty, &weights);
            squares += weights.dot(&weights);
        }
        f64::from(0.5 * self.penalty * squares)
    }
}

struct Adam {
    rate: f64,
    steps: i32,
    means: Vec<f32>,
    squares: Vec<f32>,
}

impl Adam {
    /// `gradient` is a sum over `rows` rows.
    fn step(&mut self, parameters: &mut [f32], gradient: &[f32], rows: f32) {
        self.steps += 1;
        let [first, second] = DECAYS.map(|decay| 1.0 - decay.powi(self.steps));
        let rate = (self.rate * second.sqrt() / first) as f32;
        descend(parameters, gradient, self, rows.recip(), rate);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn descend(parameters: &mut [f32], gradient: &[f32], adam: &mut Adam, scale: f32, rate: f32) {
    let blend = |old: f32, new: f32, decay: f64| {
        let moment = decay as f32 * old + (1.0 - decay) as f32 * new;
        if moment.abs() < LEAST_MOMENT {
            0.0
        } else {
            moment
        }
    };
    let moments = adam.means.iter_mut().zip(&mut adam.squares);
    for ((parameter, &sum), (mean, square)) in parameters.iter_mut().zip(gradient).zip(moments) {
        let slope = sum * scale;
        *mean = blend(*mean, slope, DECAYS[0]);
        *square = blend(*square, slope * slope, DECAYS[1]);
        *parameter -= rate * *mean / (square.sqrt() + EPSILON);
    }
}
