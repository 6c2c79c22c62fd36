# peer_worker.py for R's packages: `Rscript peer_worker.R PACKAGE JOB FOLDER`.
#
# A job takes the data, and returns `run`, the call to time, and `answer`, a function from its result
# to a vector of numbers. It may first copy the data into the layout that its peer likes best.

# The first `slopes` columns of X vary by every factor, each of which is a column of `groups`.
# The answer is the criterion, and then the fixed effects.
lmer <- function(X, y, groups, slopes, reml) {
  groups <- as.matrix(groups)
  features <- paste0("x", seq_len(ncol(X)))
  factors <- paste0("g", seq_len(ncol(groups)))
  table <- setNames(data.frame(y, X, groups), c("y", features, factors))
  table[factors] <- lapply(table[factors], factor)
  varying <- paste(c("1", features[seq_len(slopes)]), collapse = " + ")
  model <- reformulate(c(features, sprintf("(%s | %s)", varying, factors)), "y")
  control <- lme4::lmerControl(calc.derivs = FALSE)
  list(
    run = function() lme4::lmer(model, table, REML = reml != 0, control = control),
    answer = function(fit) c(-2 * as.numeric(logLik(fit)), lme4::fixef(fit))
  )
}

# A cubic regression spline of 20 knots for each column of X. The answer is the fit at `new`.
additive <- function(X, y, new, discrete) {
  model <- reformulate(sprintf("s(X%d, bs = 'cr', k = 20)", seq_len(ncol(X))), "y")
  table <- data.frame(X, y)
  cores <- parallel::detectCores()
  list(
    run = function() {
      if (discrete == 0) return(mgcv::gam(model, data = table, method = "REML"))
      mgcv::bam(model, data = table, discrete = TRUE, nthreads = cores)
    },
    answer = function(fit) predict(fit, data.frame(new))
  )
}

logistic_additive <- function(X, y, new) {
  model <- reformulate(sprintf("s(X%d, bs = 'cr', k = 20)", seq_len(ncol(X))), "y")
  table <- data.frame(X, y)
  cores <- parallel::detectCores()
  list(
    run = function() mgcv::bam(model, binomial, table, discrete = TRUE, nthreads = cores),
    answer = function(fit) predict(fit, data.frame(new))
  )
}

surface <- function(X, y, new) {
  model <- y ~ te(X1, X2, k = 10) + s(X3, bs = "cr", k = 20)
  table <- data.frame(X, y)
  cores <- parallel::detectCores()
  list(
    run = function() mgcv::bam(model, data = table, discrete = TRUE, nthreads = cores),
    answer = function(fit) predict(fit, data.frame(new))
  )
}

# For each penalty, the intercept and the coefficients.
logistic_path <- function(X, y, alphas, tol) {
  list(
    run = function() {
      glmnet::glmnet(X, y, "binomial", lambda = alphas, standardize = FALSE, thresh = tol)
    },
    answer = function(fit) as.matrix(coef(fit))
  )
}

# The coefficients and their errors. Each column of `groups` is absorbed, and the first `clusters`
# of them are clustered by.
feols <- function(X, y, groups, clusters) {
  groups <- as.matrix(groups)
  features <- paste0("x", seq_len(ncol(X)))
  factors <- paste0("g", seq_len(ncol(groups)))
  table <- setNames(data.frame(y, X, groups), c("y", features, factors))
  table[factors] <- lapply(table[factors], as.integer)
  sides <- sapply(list(features, factors), paste, collapse = " + ")
  model <- as.formula(sprintf("y ~ %s | %s", sides[1], sides[2]))
  vcov <- if (clusters > 0) reformulate(factors[seq_len(clusters)]) else "iid"
  fixest::setFixest_nthreads(0)
  ssc <- fixest::ssc(G.df = "conventional")  # each term of two-way errors has its own G
  list(
    run = function() {
      fixest::feols(model, table, vcov = vcov, ssc = ssc, fixef.rm = "none", lean = TRUE)
    },
    answer = function(fit) c(coef(fit), fixest::se(fit))
  )
}

# As in turns.py.
calls <- function(run, seconds) {
  times <- c()
  while (!length(times) || sum(times) < seconds) {
    start <- Sys.time()
    worker$result <- run()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  times
}

wait_until_idle <- function(glance = 0.02) {
  for (attempt in 1:250) {
    used <- sum(proc.time()[1:2])
    Sys.sleep(glance)
    if (sum(proc.time()[1:2]) - used < glance / 4) return()
  }
  stop("threads are still busy long after the call that started them")
}

worker <- list2env(setNames(as.list(commandArgs(TRUE)), c("package", "name", "folder")))
requests <- list(
  load = function(shapes) {
    worker$data <- Map(function(name, shape) {
      shape <- as.numeric(shape)
      values <- readBin(file.path(worker$folder, paste0(name, ".bin")), "double", prod(shape))
      if (length(shape) > 1) array(values, shape) else values
    }, names(shapes), shapes)
    setNames(list(as.character(packageVersion(worker$package))), worker$package)
  },
  prepare = function(...) {
    worker$job <- do.call(worker$name, c(worker$data, list(...)))
    TRUE
  },
  turn = function(seconds) {
    invisible(gc())
    times <- calls(worker$job$run, seconds)
    if (seconds > 0 && tail(times, 1) < 1) times <- calls(worker$job$run, seconds)
    as.list(times)
  },
  save = function() {
    writeBin(as.double(worker$job$answer(worker$result)), file.path(worker$folder, "answer.bin"))
    TRUE
  }
)

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  request <- jsonlite::parse_json(line)
  sink(stderr())  # whatever a peer prints stays out of the replies
  reply <- do.call(requests[[request[[1]]]], request[[2]])
  sink()
  wait_until_idle()
  cat(jsonlite::toJSON(reply, auto_unbox = TRUE, digits = NA), "\n", sep = "")
  flush(stdout())
}
