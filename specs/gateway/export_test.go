package gateway

var Fits = fits
