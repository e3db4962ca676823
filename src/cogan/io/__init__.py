"""Files and data set layouts in; masks back onto their source's grid."""
