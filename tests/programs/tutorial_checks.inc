// Appended to the tutorial's program: its functions against plain loops, on random data.
namespace checks {

const bool all_hold = [] {
  const tj::Tensor u = random({3000}), v = random({3000}), w = random({3000});
  Numbers sums = host(u), addends = host(v);
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += addends[i];
  add(u, v, w);
  require_near("add", w, sums);

  const tj::Tensor x = random({150, 64}), keys = random({200, 64}), values = random({200, 64});
  const tj::Tensor bias = random({200}), narrow = x.slice(1, 0, 50), shares = poisoned(150, 50);
  softmax(narrow, shares);
  require_near("softmax", shares, softmax_of(host(narrow), 50, 1));

  const tj::Tensor hidden = poisoned(150, 200), attended = poisoned(150, 64);
  const Numbers scores = product(host(x), host(keys.permute({1, 0})), 64), biases = host(bias);
  Numbers activations = scores;
  for (size_t i = 0; i < scores.size(); ++i) activations[i] = std::max(scores[i] + biases[i % 200], 0.0);
  tuned_linear(x, keys.permute({1, 0}), bias, hidden).launch(device.stream());
  require_near("linear", hidden, activations);

  attention(x, keys, values, attended);
  require_near("attention", attended, product(softmax_of(scores, 200, 0.125), host(values), 200));
  return true;
}();

} // namespace checks
