// Draws each canvas from its data attributes, in the colours of console.css.
"use strict";

function drawCharts() {
  Object.values(Chart.instances).forEach((chart) => chart.destroy());
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  Chart.defaults.color = colour("muted");
  Chart.defaults.font.family = style.fontFamily;
  for (const canvas of document.querySelectorAll("canvas[data-series]")) {
    const datasets = JSON.parse(canvas.dataset.series).map((series) => ({
      label: series.label,
      data: series.values,
      backgroundColor: colour(`${series.colour}-mark`),
      borderRadius: 2,
    }));
    new Chart(canvas, {
      type: "bar",
      data: { labels: JSON.parse(canvas.dataset.days), datasets },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        plugins: { legend: { display: false } },
        scales: {
          x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, maxTicksLimit: 5 } },
          y: {
            stacked: true,
            suggestedMax: 4,
            border: { display: false },
            grid: { color: colour("line") },
            ticks: { precision: 0, maxTicksLimit: 5 },
          },
        },
      },
    });
  }
}

document.addEventListener("htmx:load", drawCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
