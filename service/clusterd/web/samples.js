// Made-up data to try the page with; the same on every visit.

function generator(seed) {
  function uniform() {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  }
  const normal = (mean, spread) => mean + spread * Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  return { uniform, normal };
}

/** Each group gives a mean and a spread for each number column. */
function sample(title, name, header, groups, digits) {
  function file() {
    const { uniform, normal } = generator(20_240_607);
    const rows = Array.from({ length: 900 }, (_, at) => {
      const group = groups[Math.floor(groups.length * uniform() ** 1.25)];
      return [`${name[0].toUpperCase()}${1001 + at}`, ...group.map(([mean, spread], j) => Math.abs(normal(mean, spread)).toFixed(digits[j]))];
    });
    return new File([[header, ...rows].join("\n")], name, { type: "text/csv" });
  }
  return { title, file };
}

export const SAMPLES = [
  sample("Shop customers", "customers.csv", ["customer_id", "age", "income", "visits a month", "basket value"], [
    [[27, 4.5], [34_000, 7000], [9, 1.5], [26, 9]],
    [[44, 5.5], [92_000, 11_000], [3, 1.1], [128, 17]],
    [[66, 5], [41_000, 8000], [2.4, 1], [42, 11]],
    [[36, 5], [78_000, 9000], [11.5, 1.5], [88, 14]],
  ], [0, 0, 1, 2]),
  sample("Machine readings", "machines.csv", ["reading_id", "temperature", "vibration", "power"], [
    [[62, 3], [2.1, 0.4], [41, 4]],
    [[31, 3], [0.5, 0.2], [7, 2]],
    [[84, 4], [5.6, 0.7], [55, 5]],
  ], [1, 2, 1]),
];
