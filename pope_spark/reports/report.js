// Starts the page. The data of a chart or of a list of mistakes is the JSON element that follows it.

function dataOf(element) {
  return JSON.parse(element.nextElementSibling.textContent);
}

function drawChart(element) {
  const { data, layout } = dataOf(element);
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d"]] };
  return Plotly.newPlot(element, data, layout, config);
}

// In a notebook's frame, a link to "#name" would load the notebook itself.
for (const link of window.top === window ? [] : document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    window.scrollBy(0, document.querySelector(link.getAttribute("href")).getBoundingClientRect().top);
  });
}

/** Each image's URL, or null if its file was missing. */
const thumbnails = new Map(JSON.parse(document.getElementById("thumbnails").textContent));
for (const element of document.querySelectorAll(".mistakes")) {
  new MistakeBrowser(element, dataOf(element), thumbnails);
}
Promise.all([...document.querySelectorAll(".chart")].map(drawChart)).then(() => document.body.classList.add("drawn"));
