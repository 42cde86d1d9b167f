// Every test of the page, in one browser. The numbers that it shows are checked against memprofctl's.
import "./access.test.js";
import "./cold.test.js";
import "./compare.test.js";
import "./doctor.test.js";
import "./explore.test.js";
import "./export.test.js";
import "./frame.test.js";
import "./growing.test.js";
import "./processes.test.js";
import "./services.test.js";
import "./snapshots.test.js";
