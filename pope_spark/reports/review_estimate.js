// The estimate of wrong labels. A sampled question has `answer`, and `was`, which is its label before any correction.

/** Return the count of wrong labels, and their share with Wilson's 95% interval. */
function wrongAmong(judged) {
  const z = 1.96;
  const n = judged.length;
  const wrong = judged.filter((each) => each.answer !== each.was).length;
  const middle = (wrong + (z * z) / 2) / (n + z * z);
  const half = (z * Math.sqrt((wrong * (n - wrong)) / n + (z * z) / 4)) / (n + z * z);
  const percent = (fraction) => `${(100 * Math.max(fraction, 0)).toFixed(1)}%`;
  return [`${wrong} of ${n}`, `${percent(wrong / n)} (${percent(middle - half)} to ${percent(middle + half)})`];
}

/** Return the lines that describe the sample. Suspects come first, so a part of it would overstate the error rate. */
function estimate(answers) {
  const onPage = review.cards
    .map((card, number) => ({ sampled: card.sampled, was: card.was ?? card.label, answer: answers[number] }))
    .filter((card) => card.sampled);
  const sample = [...review.sampled_earlier, ...onPage];
  if (!sample.length) return [];
  if (sample.some((each) => !each.was)) {
    return ["There is no estimate, because the labels before your corrections are unknown. Store a score without --corrections in the same folder."];
  }
  const left = onPage.filter((each) => !each.answer).length;
  if (left) return [`${left} of the ${onPage.length} sampled cards remain. The labels’ error rate appears once all are answered.`];

  const judged = sample.filter((each) => each.answer !== "unknown");
  const lines = [judged.length ? `Random sample: ${wrongAmong(judged).join(" labels are wrong, ")}.` : "Random sample:"];
  for (const label of ["no", "yes"]) {
    const part = judged.filter((each) => each.was === label);
    if (part.length) lines.push(`“${label}” labels: ${wrongAmong(part).join(" wrong, ")}.`);
  }
  if (judged.length < sample.length) lines.push(`This leaves out ${counted(sample.length - judged.length, "unclear question")}.`);
  if (review.sampled_without_card) {
    lines.push(`This leaves out ${counted(review.sampled_without_card, "question")} about missing or turned images.`);
  }
  if (review.is_sample_corrected) {
    lines.push("Some sampled questions have only corrected scores, so this may understate the errors before the corrections.");
  }
  return lines;
}

function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
