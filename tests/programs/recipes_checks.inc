// Appended to the recipes: each against plain loops, on random data.
namespace checks {

constexpr int size = 40;
const tj::Stream stream = device.stream();

tj::Tensor integers(const std::vector<int>& values, const tj::Shape& shape) {
  return tj::Tensor::from_host(device, values, shape);
}

/// `bias(i, j)` is added to the score of query i and key j.
template <class Bias>
Numbers attended(const tj::Tensor& q, const tj::Tensor& k, const tj::Tensor& v, Bias bias) {
  const int64_t keys = k.shape(0);
  Numbers scores = product(host(q), host(k.permute({1, 0})), size);
  for (int64_t i = 0; i < std::ssize(scores); ++i)
    scores[i] = scores[i] / std::sqrt(size) + bias(i / keys, i % keys);
  return product(softmax_of(scores, keys, 1), host(v), keys);
}

double no_bias(int64_t, int64_t) { return 0; }

void check_alibi() {
  const tj::Tensor q = random({2, 150, size}), k = random({2, 150, size}), v = random({2, 150, size}),
                   slopes = tj::Tensor::from_host(device, Numbers{0.0625, 0.03125}, {2}, tj::f32),
                   out = poisoned(300, size).reshape({2, 150, size});
  alibi.launch(stream, {2, 2}, q, k, v, slopes, out, size);
  for (const int h : {0, 1})
    require_near("alibi", out.select(0, h),
                 attended(q.select(0, h), k.select(0, h), v.select(0, h), [&](double i, double j) {
                   return j > i ? -INFINITY : (j - i) / (16 << h);
                 }));
}

void check_pages() {
  const tj::Tensor q = random({2, 6, size}), k = random({80, size}), v = random({80, size}),
                   out = poisoned(12, size).reshape({2, 6, size});
  v.slice(0, 70, 80).copy_from(poisoned(10, size), stream);
  const auto backwards = [](const tj::Tensor& x) { return x.reshape({5, 16, size}).slice(0, 4, -1, -1); };
  paged.launch(stream, {2}, q, backwards(k), backwards(v), integers({4, 3, 2, 1, 0, 9, 9, 9, 9, 9}, {2, 5}),
               integers({70, 0}, {2}), out, 6, size);
  require_near("paged", out.select(0, 0),
               attended(q.select(0, 0), k.slice(0, 0, 70), v.slice(0, 0, 70), no_bias));
  require_near("an empty sequence", out.select(0, 1), Numbers(6 * size));
}

void check_ragged() {
  const tj::Tensor q = random({170, size}), k = random({170, size}), v = random({170, size}),
                   out = poisoned(170, size);
  ragged.launch(stream, {2, 3}, q, k, v, integers({0, 30, 30, 170}, {4}), out, size);
  for (const auto& span : {std::pair(0, 30), {30, 170}}) {
    const auto own = [&](const tj::Tensor& x) { return x.slice(0, span.first, span.second); };
    require_near("ragged", own(out), attended(own(q), own(k), own(v), no_bias));
  }
}

void check_quantised() {
  std::mt19937 generator;
  std::vector<int> words(70 * 32);
  Numbers scales(70 * 2), weights(256 * 70);
  for (int& word : words) word = generator();
  for (double& scale : scales) scale = (1 + generator() % 8) / 64.0;
  for (int n = 0; n < 70; ++n)
    for (int k = 0; k < 256; ++k)
      weights[k * 70 + n] =
          (((words[n * 32 + k / 8] >> k % 8 * 4 & 15) ^ 8) - 8) * scales[n * 2 + k / 128];
  const tj::Tensor x = random({5, 256}), out = poisoned(5, 70);
  quantised.launch(stream, {1, 2}, x, integers(words, {70, 32}),
                   tj::Tensor::from_host(device, scales, {70, 2}, tj::f16), out);
  require_near("quantised", out, product(host(x), weights, 256));
}

void check_scatter_add() {
  const std::vector<int> ids = {2, 0, 2, 2, 7, 0, 2, 0, 0, 2};
  const tj::Tensor x = random({10, 300}), table = tj::Tensor::zeros(device, {3, 300}, tj::f32);
  scatter_add.launch(stream, {2, 2}, tj::Tensor::from_host(device, host(x), {10, 300}, tj::f32),
                     integers(ids, {10}), table);
  Numbers chooses(3 * 10);
  for (int i = 0; i < 30; ++i) chooses[i] = ids[i % 10] == i / 10;
  require_near("scatter_add", table, product(chooses, host(x), 10));
}

/// Against differences of the forward pass.
void check_backward() {
  const tj::Tensor x = random({300, size}), w = random({size}), dy = random({300, size}),
                   dx = poisoned(300, size), dw = poisoned(1, size).select(0, 0);
  norm_backward(x, w, dy, dx, dw).launch(stream);
  Numbers xs = host(x), ws = host(w), grads = host(dy), expected_dx(xs.size()), expected_dw(size);
  for (size_t i = 0; i < xs.size(); ++i) {
    const auto slope = [&](double& variable) {
      double losses[2] = {};
      for (double& loss : losses) {
        double squares = 0;
        for (size_t j = 0, at = i - i % size; j < size; ++j, ++at) {
          squares += xs[at] * xs[at];
          loss += grads[at] * ws[j] * xs[at];
        }
        loss /= std::sqrt(squares / size + 1e-5);
        variable += &loss == losses ? 1e-6 : -1e-6;
      }
      return (losses[1] - losses[0]) / 1e-6;
    };
    expected_dx[i] = slope(xs[i]);
    expected_dw[i % size] += slope(ws[i % size]);
  }
  require_near("dx", dx, expected_dx);
  require_near("dw", dw, expected_dw);
}

} // namespace checks

int main() {
  using namespace checks;
  for (const auto check :
       {check_alibi, check_pages, check_ragged, check_quantised, check_scatter_add, check_backward})
    check();
}
